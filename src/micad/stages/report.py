"""The report stage."""

from micad.stages.job import Job
from micad.stages.stage import Stage
from micad.workspace.files import write_json


def _work(job: Job) -> str:
    write_json(job.run.folder / "metrics.json", {"rows": job.run.manifest.rows})
    return "written"


REPORT = Stage("report", _work, lambda job: job.settings_of("metrics", "amount"), ("metrics.json",))
