"""A run's artifacts, made from its saved files on every attempt."""

from prefect.artifacts import create_markdown_artifact
from prefect.settings import get_current_settings

from micad.core.escaping import markdown_text
from micad.report.artifacts import may_share, run_artifacts, training_artifacts
from micad.report.words import training_line
from micad.store.address import app_url
from micad.store.files import read_json
from micad.tasks.job import Job


def publish_artifacts(job: Job) -> None:
    run = job.run
    values = may_share(get_current_settings().api.url, job.settings.prefect.share_values)
    if run.manifest.kind in ("run", "score"):
        found = run_artifacts(
            run.summary(), run.folder, values=values, app=app_url(job.workspace, run)
        )
    else:
        compared = run.work / "comparison.json"
        found = training_artifacts(
            training_line(read_json(run.work / "published.json"), run.manifest.rows),
            job.model().fitted.quality,
            read_json(compared) if compared.exists() else None,
            values=values,
        )
    for key, markdown in found.items():
        create_markdown_artifact(markdown, f"micad-{key}", markdown_text(run.title))
