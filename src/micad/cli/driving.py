"""Running a flow from the terminal, and saying how it went."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from micad.runtime.server import connected
from micad.store.files import read_json
from micad.store.layout import Workspace
from micad.store.runs import Run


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
        from micad.flows.pipeline import pipeline
        from micad.runtime.launch import launch

        launch(pipeline, workspace, run=run.name)
        run = Run(run.folder)
        print_outcome(run)
    return run


def print_outcome(run: Run) -> None:
    from micad.report.summary import read_summary
    from micad.report.terminal import print_lines, summary_lines
    from micad.report.words import training_line

    if run.manifest.kind in ("train", "retrain"):
        print(training_line(read_json(run.work / "published.json"), run.manifest.rows))
    else:
        print_lines(summary_lines(read_summary(run), run.folder))


def _load() -> None:
    gc.disable()  # collecting during the imports costs a fifth of the start
    import micad.flows.pipeline  # noqa: F401

    gc.freeze()
    gc.enable()
