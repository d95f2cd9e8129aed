"""Running a flow from the terminal, and saying how it went."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from micad.config import given_settings
from micad.runtime.server import connected, is_served
from micad.store.files import read_json
from micad.store.layout import Workspace
from micad.store.runs import Run


@contextmanager
def loading() -> Iterator[None]:
    """What imports make lives to the end, so no time is spent on collecting it."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


@contextmanager
def prefect_ready(workspace: Workspace) -> Iterator[None]:
    """Have a server for the flows. Prefect and the detectors load here while it starts."""
    with connected(workspace) as connection:
        with loading():
            import micad.flows.pipeline  # noqa: F401

        connection.wait()
        yield


def drive(workspace: Workspace, run: Run) -> None:
    """Take a run through its stages, and print its summary."""
    if wants_prefect(workspace, run.manifest.config, run.manifest.sources):
        with prefect_ready(workspace):
            from micad.flows.pipeline import pipeline
            from micad.runtime.launch import launch

            ended_early = launch(pipeline, workspace, run=run.name).result()
    else:
        with loading():
            from micad.flows.local import run_here

        ended_early = run_here(workspace, run)

    from micad.report.terminal import print_lines, summary_lines
    from micad.report.words import training_line

    if ended_early:
        print(ended_early)
    elif run.manifest.kind in ("train", "retrain"):
        print(training_line(read_json(run.work / "published.json"), Run(run.folder).manifest.rows))
    else:
        print_lines(summary_lines(run.summary(), run.folder))


def wants_prefect(
    workspace: Workspace, config: Path | str | None, sources: Sequence[str] = ()
) -> bool:
    """Nobody waits for a server to start unless the settings need one."""
    settings = given_settings(config if config and Path(config).exists() else None)
    urls = [*sources, settings.nightly.source, settings.publish.url]
    needed = settings.prefect.notify_block or any("${secret:" in (url or "") for url in urls)
    return bool(needed or os.environ.get("PREFECT_API_URL") or is_served(workspace))


def export_verdicts(workspace: Workspace, config: Path | None) -> None:
    """Bring the table of [publish] up to date. One behind a Prefect secret waits for the night."""
    if "${secret:" not in (given_settings(config).publish.url or "${secret:"):
        from micad.tasks.export import exporting_verdicts
        from micad.tasks.runner import Runner

        exporting_verdicts(workspace, config, Runner())()
