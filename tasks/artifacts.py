"""A run's artifacts, made from its saved files on every attempt."""

from prefect.artifacts import create_markdown_artifact

from micad.core.escaping import markdown_text
from micad.report.artifacts import run_artifacts, training_artifacts
from micad.report.words import training_line
from micad.store.address import app_url
from micad.store.files import read_json
from micad.store.layout import Workspace
from micad.store.runs import Run


def publish_artifacts(workspace: Workspace, run: Run, *, values: bool) -> None:
    for key, markdown in artifacts_of(workspace, run, values=values).items():
        create_markdown_artifact(markdown, key, markdown_text(run.title))


def artifacts_of(workspace: Workspace, run: Run, *, values: bool) -> dict[str, str]:
    if run.manifest.kind in ("run", "score"):
        found = run_artifacts(run.summary(), run.folder, values=values, app=app_url(workspace, run))
    else:
        published, compared = read_json(run.work / "published.json"), run.work / "comparison.json"
        found = training_artifacts(
            training_line(published, run.manifest.rows),
            read_json(run.work / "quality.json"),
            read_json(compared) if compared.exists() else None,
            values=values,
        )
    return {f"micad-{key}": markdown for key, markdown in found.items()}
