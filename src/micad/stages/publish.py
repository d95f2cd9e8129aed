"""The publish stage: store the run's model as a version, and make it current if it may be."""

from micad.stages.job import Job
from micad.stages.stage import Stage
from micad.store.files import read_json, write_json
from micad.store.models import publish


def _work(job: Job) -> str:
    run, workspace = job.run, job.workspace
    version, current = publish(workspace, run.work / "model"), True
    if run.manifest.kind == "retrain":
        # A model that was trained or chosen in the meantime was not the one compared with.
        unchanged = workspace.current() in (run.manifest.model_version, version)
        current = read_json(run.work / "comparison.json")["no_worse"] and unchanged
    else:
        run.manifest.model_version = version
    if current:
        workspace.make_current(version)
    write_json(run.work / "published.json", {"version": version, "current": current})
    return f"model {version} stored" + (
        ", and now current" if current else f"; {workspace.current()} stays current"
    )


PUBLISH = Stage("publish", _work, lambda job: None, ("work/published.json",))
