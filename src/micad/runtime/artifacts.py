"""A run's artifacts, made from its saved files on every attempt."""

from micad.report.artifacts import run_artifacts, training_artifacts
from micad.report.words import training_line
from micad.store.address import app_url
from micad.store.files import read_json
from micad.store.runs import JUDGING_KINDS, Run


def artifacts_of(run: Run, *, values: bool) -> dict[str, str]:
    """Return each artifact's Markdown by its key. Without `values`, none quotes a record."""
    if run.manifest.kind in JUDGING_KINDS:
        app = app_url(run.feed.workspace, run)
        pages = run_artifacts(run.summary(), run.folder, values=values, app=app)
    else:
        comparison = run.work / "comparison.json"
        pages = training_artifacts(
            training_line(read_json(run.work / "published.json"), run.manifest.rows),
            read_json(run.work / "quality.json"),
            read_json(comparison) if comparison.exists() else None,
            values=values,
        )
    return {f"micad-{key}": markdown for key, markdown in pages.items()}
