"""The publish stage: store the run's model as a version, and make it current if it may be."""

from contextlib import suppress

from micad.config import InputError
from micad.model_files import load_model
from micad.store import models
from micad.store.files import discard, read_json, write_json
from micad.store.model_info import read_info
from micad.tasks.job import Job
from micad.tasks.stage import stage


@stage("publish", "work/published.json", "work/quality.json")
def publish(job: Job) -> str:
    run, workspace = job.run, job.workspace
    write_json(run.work / "quality.json", load_model(workspace.model_of(run)).fitted.quality)
    run.manifest.published = version = models.publish(workspace, workspace.model_of(run))
    if run.manifest.kind == "retrain":
        # A model that was trained or chosen in the meantime was not the one compared with.
        unchanged = workspace.current() in (run.manifest.model_version, version)
        current = read_json(run.work / "comparison.json")["no_worse"] and unchanged
    else:
        run.manifest.model_version, current = version, not _overtaken(job)
    if current:
        workspace.make_current(version)
    run.save()
    discard(run.work / "model")
    write_json(run.work / "published.json", {"version": version, "current": current})
    outcome = ", and now current" if current else f"; {workspace.current()} stays current"
    return f"model {version} stored{outcome}"


def _overtaken(job: Job) -> bool:
    """Whether the current model was asked for after this one was."""
    with suppress(InputError):  # there is none, or it is damaged
        info = read_info(job.workspace.model_folder(job.workspace.require_current()))
        return info.run > job.run.name if info.run else info.created > job.run.manifest.created
    return False
