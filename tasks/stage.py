"""The decorator that makes a function a stage, which is reused while its inputs are the same."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from micad.config import InputError
from micad.store.files import checksum, code_version, digest, remove
from micad.store.runs import Run, StageRecord
from micad.tasks.job import Job

Work = Callable[[Job], str]
STAGES: dict[str, "Stage"] = {}


@dataclass(frozen=True)
class Stage:
    """Calling it with a job has the job's runner do it, as a task of its name."""

    name: str
    work: Work
    outputs: tuple[str, ...]
    inputs: Callable[[Job], Any]
    editable: tuple[str, ...]

    def __call__(self, job: Job) -> None:
        job.do(self.name, lambda: _perform(self, job))


def stage(
    name: str,
    *outputs: str,
    inputs: Callable[[Job], Any] = lambda job: None,
    editable: tuple[str, ...] = (),
) -> Callable[[Work], Stage]:
    """Make a stage of a function that returns a line for the log.

    `inputs` gives what it reads beside earlier stages' files. `outputs` are paths in the run's
    folder, of which it need not write every one. Those that are `editable` are for users.
    """
    return lambda work: STAGES.setdefault(name, Stage(name, work, outputs, inputs, editable))


def _perform(stage: Stage, job: Job) -> str | None:
    """Do a stage, which outdates the later ones, and return its line. None means reused."""
    name, run, stages = stage.name, job.run, job.run.manifest.stages
    earlier = [stages[each].outputs for each in job.done]
    inputs = digest([code_version(), earlier, stage.inputs(job)])
    last = stages.get(name)
    if name == "ingest" and job.source_gone:
        if not (last and last.inputs and last.outputs == _outputs(stage, job)):
            raise InputError(
                "This run's batch cannot be read again, as its source has moved on. Redo a later "
                f"stage, or delete {run.folder} to give the batch up."
            )
        inputs = last.inputs
    same = last and last.state == "completed" and last.inputs == inputs
    if last and same and last.outputs == _outputs(stage, job):
        last.reused = True
        run.save()
        return None

    outdated = [stage, *(STAGES[each] for each in stages if each not in (*job.done, name))]
    for each in outdated:
        _keep_edits(each, run)
        stages.pop(each.name, None)
    stages[name] = record = StageRecord(state="running", started=datetime.now(UTC), inputs=inputs)
    run.save()
    for output in (output for each in reversed(outdated) for output in each.outputs):
        remove(run.folder / output)
    started = time.monotonic()
    try:
        line = stage.work(job)
    except Exception:
        record.state = "failed"
        raise
    finally:
        record.seconds = round(time.monotonic() - started, 2)
    record.state, record.outputs = "completed", _outputs(stage, job)
    run.save()
    return line


def _keep_edits(stage: Stage, run: Run) -> None:
    """Set aside a file that someone has written in, such as a review sheet with its verdicts."""
    record = run.manifest.stages.get(stage.name)
    written = record.outputs if record else {}
    for name in written.keys() & stage.editable:
        if (path := run.folder / name).exists() and checksum(path) != written[name]:
            path.rename(path.with_stem(f"{path.stem}-edited-{datetime.now(UTC):%Y%m%d-%H%M%S}"))


def _outputs(stage: Stage, job: Job) -> dict[str, str]:
    """A model that was published lies among the versions, and no longer in its run."""
    paths = {name: job.run.folder / name for name in stage.outputs}
    if (version := job.run.manifest.published) and not paths.get("work/model", Path()).exists():
        paths["work/model"] = job.workspace.root / "models" / version
    return {name: checksum(path) for name, path in paths.items() if path.exists()}
