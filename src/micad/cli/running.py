"""Doing a run from the terminal, under Prefect where that is wanted, and saying how it went."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from micad.config import InputError, given_settings
from micad.runtime.server import connected, is_served
from micad.store.feeds import Feed
from micad.store.files import read_json
from micad.store.runs import JUDGING_KINDS, Run
from micad.store.workspace import Workspace

_SECRET = "${secret:"


@contextmanager
def fast_imports() -> Iterator[None]:
    """Pause garbage collection for the imports within. What they make lives to the end anyway."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


@contextmanager
def prefect_server(workspace: Workspace) -> Iterator[None]:
    """Have a server that answers within the context. The flows are imported while it starts."""
    with connected(workspace) as connection:
        with fast_imports():
            import micad.flows.pipeline  # noqa: F401

        connection.wait()
        yield


def do_run(run: Run) -> None:
    """Take a run through its stages, and print its summary."""
    if needs_prefect(run.feed, run.manifest.config, run.manifest.sources):
        with prefect_server(run.feed.workspace):
            from micad.flows.pipeline import pipeline
            from micad.runtime.launch import run_in_this_process

            nothing_to_do = run_in_this_process(pipeline, run.feed, {"run": run.name}).result()
    else:
        with fast_imports():
            from micad.flows.local import run_here

        nothing_to_do = run_here(run)

    from micad.report.terminal import print_lines, summary_lines
    from micad.report.words import training_line

    if nothing_to_do:
        print(nothing_to_do)
    elif run.manifest.kind in JUDGING_KINDS:
        print_lines(summary_lines(run.summary(), run.folder))
    else:
        rows = Run(run.feed, run.folder).manifest.rows  # as the flow has left them
        print(training_line(read_json(run.work / "published.json"), rows))


def needs_prefect(feed: Feed, config: Path | str | None, sources: Sequence[str] = ()) -> bool:
    """Return True if a server is at hand, or if a notification block or a secret needs one."""
    settings = given_settings(config if config and Path(config).exists() else None, feed=feed.name)
    urls = [*sources, settings.nightly.source or "", settings.publish.url or ""]
    needs_block = settings.prefect.notify_block or any(_SECRET in url for url in urls)
    return bool(needs_block or os.environ.get("PREFECT_API_URL") or is_served(feed.workspace))


def export_verdicts_of_feeds(feeds: list[Feed], config: Path | None) -> None:
    """Bring the feeds' tables of [publish] up to date. One behind a secret waits for the night."""
    for feed in feeds:
        with suppress(InputError):  # the feed's next run reports faulty settings
            url = given_settings(config, feed=feed.name).publish.url
            if url and _SECRET not in url:
                from micad.runs.exporting import VerdictExporter

                VerdictExporter(feed, config)()
