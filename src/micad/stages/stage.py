"""Doing a stage, or reusing it where its inputs are the same and its outputs are whole."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import micad.config
import micad.schemas
from micad.stages.job import Job
from micad.stages.names import STAGES
from micad.store.files import checksum, digest, remove
from micad.store.runs import Run, StageRecord


@dataclass(frozen=True)
class Stage:
    """`work` returns a line for the log. `inputs` is what it reads beside earlier stages' files.

    `outputs` are paths in the run's folder; a stage need not write every one. Those that are
    `editable` are for users to write in.
    """

    name: str
    work: Callable[[Job], str]
    inputs: Callable[[Job], Any]
    outputs: tuple[str, ...]
    editable: tuple[str, ...] = ()


def perform(stage: Stage, job: Job, later: list[Stage]) -> str | None:
    """Do `stage`, which outdates the `later` ones, and return its line. None means reused."""
    run, stages = job.run, job.run.manifest.stages
    order = STAGES[run.manifest.kind]
    before = [stages[name].outputs for name in order[: order.index(stage.name)]]
    inputs = digest([_code_version(), before, stage.inputs(job)])
    last = stages.get(stage.name)
    if (
        last
        and last.state == "completed"
        and (last.inputs, last.outputs) == (inputs, _outputs(stage, run))
    ):
        last.reused = True
        run.save()
        return None

    for outdated in (stage, *later):
        _keep_edits(outdated, run)
    for outdated in later:
        stages.pop(outdated.name, None)
    stages[stage.name] = record = StageRecord(
        state="running", started=datetime.now(UTC), inputs=inputs
    )
    run.save()
    for outdated in [*reversed(later), stage]:
        for name in outdated.outputs:
            remove(run.folder / name)
    started = time.monotonic()
    try:
        line = stage.work(job)
    except Exception:
        record.state = "failed"
        raise
    finally:
        record.seconds = round(time.monotonic() - started, 2)
    record.state, record.outputs = "completed", _outputs(stage, run)
    run.save()
    return line


def _keep_edits(stage: Stage, run: Run) -> None:
    """Set aside a file that someone has written in, such as a review sheet with its verdicts."""
    record = run.manifest.stages.get(stage.name)
    for name in stage.editable:
        path = run.folder / name
        if (
            record
            and name in record.outputs
            and path.exists()
            and checksum(path) != record.outputs[name]
        ):
            path.rename(path.with_stem(f"{path.stem}-edited-{datetime.now(UTC):%Y%m%d-%H%M%S}"))


def _outputs(stage: Stage, run: Run) -> dict[str, str]:
    return {
        name: checksum(run.folder / name) for name in stage.outputs if (run.folder / name).exists()
    }


@cache
def _code_version() -> str:
    """A hash of the source, so that no stage is reused across a change of the code."""
    homes = {Path(str(package.__file__)).parent for package in (micad, micad.config, micad.schemas)}
    files = {
        file
        for home in homes
        for file in home.rglob("*")
        if file.suffix in (".py", ".html", ".js", ".css")
    }
    return digest(sorted(checksum(file) for file in files))
