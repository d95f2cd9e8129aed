"""The commands that take a table through the pipeline."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from micad.cli.options import DEFAULT_CONFIG, DEFAULTS, HERE, Options, Place

if TYPE_CHECKING:
    from micad.store.runs import Kind, Run


def demo(*, rows: int = 5000, place: Place = HERE) -> None:
    """Generate a synthetic ledger and injury claims with known faults, and judge them.

    Parameters
    ----------
    rows: The number of claims.
    """
    from micad.cli.demo import run_demo

    run_demo(place, rows)


def run(data: list[str], /, *, options: Options = DEFAULTS) -> None:
    """Fit on a table and judge that table. The current model is left alone.

    Parameters
    ----------
    data: A file, a folder of them or a URL. Several are read as one table.
    """
    _start("run", data, options)


def train(data: list[str], /, *, options: Options = DEFAULTS) -> None:
    """Fit a new model version, and make it current.

    Parameters
    ----------
    data: A file, a folder of them or a URL. Several are read as one table.
    """
    _start("train", data, options)


def score(data: list[str], /, *, options: Options = DEFAULTS) -> None:
    """Judge a batch with the current model.

    Parameters
    ----------
    data: A file, a folder of them or a URL. Several are read as one table.
    """
    _start("score", data, options)


def init(data: list[str], /, *, options: Options = DEFAULTS) -> None:
    """Write a commented micad.toml for a table: each column's kind and role, weights and rules.

    Parameters
    ----------
    data: A file, a folder of them or a URL. Several are read as one table.
    """
    from micad.cli.starter import write_starter

    path = options.config or DEFAULT_CONFIG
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

    Parameters
    ----------
    run: Its name. Without one, the latest unfinished run, or with --from the latest of all.
    stage: Redo this stage and those after it.
    """
    from micad.cli.driving import drive
    from micad.flows.resuming import reopen_run

    workspace = place.workspace()
    config: Path | None = place.config.absolute() if place.config else None
    opened = reopen_run(workspace, run, stage, config, place.config_file())
    if opened:
        drive(workspace, lambda: opened)
    else:
        print("Every run is finished. To redo one, name it or give --from STAGE.")


def _start(kind: "Kind", data: list[str], options: Options) -> None:
    from micad.cli.driving import drive

    workspace = options.workspace()

    def opening() -> "Run":
        from micad.tasks.request import open_run

        return open_run(workspace, kind, data, options.config_file(), options.given(), Path())

    drive(workspace, opening)
