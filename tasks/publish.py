"""The publish stage: store the run's model as a version, and make it current if it may be."""

from micad.store import models
from micad.store.files import read_json, write_json
from micad.tasks.job import Job
from micad.tasks.stage import stage


@stage("publish", "work/published.json")
def publish(job: Job) -> str:
    run, workspace = job.run, job.workspace
    version, current = models.publish(workspace, run.work / "model"), True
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
