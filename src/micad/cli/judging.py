"""The commands that take a table through the pipeline."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from micad.cli.options import DEFAULTS, HERE, Options, Place

if TYPE_CHECKING:
    from micad.store.runs import RunKind

Data = Annotated[
    list[str], Parameter(help="A file, a folder of them or a URL. Several are read as one table.")
]


def demo(*, rows: int = 5000, place: Place = HERE) -> None:
    """Generate a synthetic ledger and injury claims with known faults, and judge them.

    Args:
        rows: The number of claims.
    """
    from micad.cli.demo import run_demo

    run_demo(place, rows)


def run(data: Data, /, *, options: Options = DEFAULTS) -> None:
    """Fit on a table and judge that table. The current model is left alone."""
    _open_and_do("run", data, options)


def train(data: Data, /, *, options: Options = DEFAULTS) -> None:
    """Fit a new model version, and make it current."""
    _open_and_do("train", data, options)


def score(
    data: Data,
    /,
    *,
    every: Annotated[bool, Parameter(name="--all", negative="")] = False,
    options: Options = DEFAULTS,
) -> None:
    """Judge a batch's new and changed records with the current model.

    Args:
        every: Also judge the records that an earlier batch had just so.
    """
    _open_and_do("score", data, options, judges_all=every)


def init(data: Data, /, *, options: Options = DEFAULTS) -> None:
    """Write a commented micad.toml for a table: each column's kind and role, weights and rules.

    With --feed, add that feed's section to the file.
    """
    from micad.cli.starter import write_starter

    path = options.config or Path("micad.toml")
    write_starter(path, data, options.given(), options.feed)
    print(f"Wrote {path}. Check the kinds in it, then use `micad run` or `micad train`.")


def resume(
    run: str | None = None,
    /,
    *,
    stage: Annotated[str | None, Parameter(name="--from")] = None,
    place: Place = HERE,
) -> None:
    """Finish a run, redoing only the stages that failed or whose inputs have changed.

    Args:
        run: Its name. Without one, the latest unfinished run, or with --from the latest of all.
        stage: Redo this stage and those after it.
    """
    from micad.cli.running import do_run
    from micad.runs.resuming import reopen_run, run_to_resume

    feed = place.chosen_feed(run=run)
    chosen = feed.workspace.run(run, [feed]) if run else run_to_resume(feed, or_latest=bool(stage))
    if chosen:
        do_run(reopen_run(chosen, stage, place.config))
    else:
        print("Every run is finished. To redo one, name it or give --from STAGE.")


def _open_and_do(kind: "RunKind", data: list[str], options: Options, **fields: bool) -> None:
    from micad.cli.running import do_run, fast_imports

    with fast_imports():
        from micad.runs.opening import open_run

    feed = options.chosen_feed(may_be_new=kind != "score")
    do_run(open_run(feed, kind, data, options.config_file(), options.given(), Path(), **fields))
