"""The commands that list a workspace's models, runs and cases."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import App

from micad.cli.options import HERE, Place

if TYPE_CHECKING:
    from micad.store.feeds import Feed

_COUNTS = ["read", "scored", "rejected", "flagged"]
_LONGEST_NOTE = 300

models = App(name="models", help="List the model versions, or go back to one.")


@models.default
def list_models(*, place: Place = HERE) -> None:
    """List the model versions. The current one is marked."""
    from micad.config import InputError
    from micad.store.model_info import read_info

    feed, rows = place.chosen_feed(), []
    for version in feed.versions():
        mark = "current" if version == feed.current() else ""
        try:
            info = read_info(feed.model_folder(version))
        except InputError as error:
            rows.append([version, mark, "", "", "", str(error)])
        else:
            made = f"{info.created:%Y-%m-%d %H:%M}"
            rows.append([version, mark, made, info.origin, f"{info.records:,}", info.note])
    header = ["version", "", "made (UTC)", "by", "records", ""]
    _print_table(header, rows, f"No model yet. Make one with {feed.command('train DATA')}.")
    _mention_other_feeds(feed, place)


@models.command
def use(version: str, /, *, place: Place = HERE) -> None:
    """Make a stored version the current model."""
    from micad.store.model_info import read_info

    feed = place.chosen_feed()
    read_info(feed.model_folder(version), verify=True)
    feed.make_current(version)
    print(f"Model {feed.current()} is now current.")


def runs(*, place: Place = HERE) -> None:
    """List the runs, with their state, row counts and flags."""
    feed = place.chosen_feed()
    rows = [_row_of_run(feed, folder) for folder in feed.run_folders(trainings=True)]
    header = ["run", "kind", "state", "model", *_COUNTS, ""]
    _print_table(header, [row for row in rows if row], "No run yet.")
    _mention_other_feeds(feed, place)


def cases(
    *,
    status: Literal[
        "open", "follow up", "confirmed", "mended", "dismissed", "excepted", "sample", "all"
    ] = "open",
    place: Place = HERE,
) -> None:
    """Print the cases of all feeds as CSV in the queue's order, a row for each of their records.

    Args:
        status: Which records to print. `open` includes those that are being followed up.
    """
    import pandas as pd

    from micad.history.rebuilding import catch_up_with_all
    from micad.store.queue import CASE_RECORD_COLUMNS, case_records
    from micad.writing import harmless_table

    workspace, feeds = place.workspace(), [feed.name for feed in place.chosen_feeds()]
    catch_up_with_all(workspace)
    with workspace.database() as database:
        table = pd.DataFrame(case_records(database, status, feeds), columns=CASE_RECORD_COLUMNS)
    harmless_table(table).to_csv(sys.stdout.buffer, index=False, float_format="%.2f")


def _row_of_run(feed: "Feed", folder: Path) -> list[str] | None:
    """Return a run's line of `micad runs`; None for a completed training, which is a model."""
    from micad.config import InputError
    from micad.core.escaping import terminal_text
    from micad.store.runs import JUDGING_KINDS, Run

    try:
        run = Run(feed, folder)
    except InputError as error:
        return [folder.name, "", "damaged", "", *("" for _ in _COUNTS), str(error)]
    manifest = run.manifest
    if manifest.kind not in JUDGING_KINDS and manifest.state == "completed":
        return None
    counts = [f"{manifest.rows[name]:,}" if name in manifest.rows else "" for name in _COUNTS]
    notes = [run.superseded, manifest.error, "feed incident" if manifest.incidents else None]
    if manifest.is_trial:
        notes.append("a trial, which changed nothing in the feed")
    if unchanged := manifest.rows.get("unchanged"):
        notes.append(f"{unchanged:,} were judged before")
    note = next(filter(None, notes), "")
    about = [run.name, manifest.kind, run.state, manifest.model_version or ""]
    return [*about, *counts, terminal_text(note)[:_LONGEST_NOTE]]


def _mention_other_feeds(feed: "Feed", place: Place) -> None:
    """Say on standard error that there are further feeds, if the user named none."""
    if others := [other.name for other in place.chosen_feeds() if other.name != feed.name]:
        print(f"That is the feed {feed.name}. --feed shows {', '.join(others)}.", file=sys.stderr)


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]], if_empty: str) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
    print("\n".join(lines) if rows else if_empty)
