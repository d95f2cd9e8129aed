"""Running a flow from the terminal, and saying how it went."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from micad.flows.server import connected
from micad.workspace.files import read_json
from micad.workspace.layout import Workspace
from micad.workspace.runs import Run


@contextmanager
def prefect_ready(workspace: Workspace) -> Iterator[None]:
    """Have a server for the flows. Prefect and the detectors load here while it starts."""
    with connected(workspace) as connection:
        _load()
        connection.wait()
        yield


def drive(workspace: Workspace, opening: Callable[[], Run]) -> Run:
    """Open a run, take it through its stages, and print its summary."""
    run = opening()
    with prefect_ready(workspace):
        from micad.flows.launch import launch
        from micad.flows.pipeline import pipeline

        launch(pipeline, workspace, run=run.name)
        run = Run(run.folder)
        print_outcome(run)
    return run


def print_outcome(run: Run) -> None:
    if run.manifest.kind in ("train", "retrain"):
        stored = read_json(run.work / "published.json")
        kept = "is now current" if stored["current"] else "is stored, and the current one stays"
        print(
            f"Model {stored['version']} {kept}. It was fitted on {run.manifest.rows['read'] - run.manifest.rows['rejected']:,} records."
        )
    else:
        print(run.manifest.rows)


def _load() -> None:
    gc.disable()  # collecting during the imports costs a fifth of the start
    import micad.flows.pipeline  # noqa: F401

    gc.freeze()
    gc.enable()
