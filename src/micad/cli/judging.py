"""The commands that take a table through the pipeline."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from micad.cli.options import DEFAULTS, HERE, Options, Place

if TYPE_CHECKING:
    from micad.store.runs import Kind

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
    _start("run", data, options)


def train(data: Data, /, *, options: Options = DEFAULTS) -> None:
    """Fit a new model version, and make it current."""
    _start("train", data, options)


def score(data: Data, /, *, options: Options = DEFAULTS) -> None:
    """Judge a batch with the current model."""
    _start("score", data, options)


def init(data: Data, /, *, options: Options = DEFAULTS) -> None:
    """Write a commented micad.toml for a table: each column's kind and role, weights and rules."""
    from micad.cli.starter import write_starter

    path = options.config or Path("micad.toml")
    write_starter(path, data, options.given())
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
    from micad.cli.driving import drive
    from micad.flows.resuming import reopen_run

    workspace = place.workspace()
    if opened := reopen_run(workspace, run, stage, place.config):
        drive(workspace, opened)
    else:
        print("Every run is finished. To redo one, name it or give --from STAGE.")


def _start(kind: "Kind", data: list[str], options: Options) -> None:
    from micad.cli.driving import drive, loading

    with loading():
        from micad.tasks.request import open_run

    workspace, config = options.workspace(), options.config_file()
    drive(workspace, open_run(workspace, kind, data, config, options.given(), Path()))
