"""A run's artifacts, made from its saved files on every attempt."""

from micad.report.artifacts import run_artifacts, training_artifacts
from micad.report.words import training_line
from micad.store.address import app_url
from micad.store.files import read_json
from micad.store.layout import Workspace
from micad.store.runs import Run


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
