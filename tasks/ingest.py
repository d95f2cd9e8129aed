"""The ingest stage: from the sources to typed records and rejected rows."""

from pathlib import Path
from typing import Any

from micad import reading
from micad.checks.conditions import check_conditions
from micad.config import parse_settings
from micad.schemas.columns import Column
from micad.store.files import digest, write_json
from micad.store.model_info import read_info
from micad.tasks.cluster import Cluster
from micad.tasks.job import Job
from micad.tasks.request import is_remote, real_source, source_name
from micad.tasks.runner import NoBatch, log
from micad.tasks.stage import stage
from micad.tasks.watermark import Increment

_READ_BY = (
    "id",
    "ignore",
    "label",
    "positive",
    "negative",
    "rename",
    "columns",
    "reading",
    "entity",
    "reference",
)
_A_LINE_EVERY = 1_000_000


def _inputs(job: Job) -> Any:
    """A file that is still there is hashed anew. A URL or a query is read once a run."""
    manifest = job.run.manifest
    remote = any(map(is_remote, manifest.sources))
    if not (remote or manifest.from_inbox) and all(Path(s).exists() for s in manifest.sources):
        manifest.input_hash = content_hash(manifest.sources)
    query = manifest.from_source and job.settings.nightly.query
    model = manifest.kind == "score" and manifest.model_version
    return [query if remote else manifest.input_hash, job.settings_of(*_READ_BY), model]


@stage("ingest", "work/records.parquet", "work/ingested.json", "rejected.parquet", inputs=_inputs)
def ingest(job: Job) -> str:
    run, columns, told = job.run, None, 0
    if run.manifest.kind == "score":
        columns = [Column.model_validate(column) for column in read_info(job.stored_model).columns]

    def progress(rows: int) -> None:
        nonlocal told
        if rows - told >= _A_LINE_EVERY:
            told = rows
            log.info("ingest: %s rows so far", f"{rows:,}")

    settings, increment, names = job.settings, None, run.manifest.sources
    if run.manifest.from_source:
        names = [source_name(job.workspace, settings.nightly.source or names[0])]
    config = run.manifest.config if run.manifest.from_source else None
    sources = [real_source(name, job.runner, config) for name in names]
    if run.manifest.from_source:
        id = next((each.name for each in columns or () if each.role == "id"), None)
        increment = Increment(job.workspace, settings.nightly, id)
        settings = parse_settings(
            settings.given(), {"reading": {"query": increment.query(*sources)}}
        )
    rejected, sift = run.folder / "rejected.parquet", increment.new_rows if increment else None
    try:
        found = reading.ingest(
            sources,
            settings,
            job.records,
            rejected,
            columns=columns,
            progress=progress,
            sift=sift,
            spread=job.workers.each if isinstance(job.workers, Cluster) and not increment else None,
        )
    except reading.NoRows:
        if run.manifest.kind != "score" or len(sources) > 1 or run.manifest.scored_at:
            raise
        raise NoBatch("The query has no new rows, so nothing was checked.") from None
    if increment:
        increment.save(run)
    check_conditions(job.settings, found.columns)
    write_json(run.work / "ingested.json", found.model_dump(mode="json"))
    if any(map(reading.is_url, sources)):
        run.manifest.input_hash = reading.fingerprint(job.records)
    run.manifest.rows = {"read": found.read, "rejected": found.rejected}
    return f"{found.read:,} rows read, {found.rejected:,} rejected"


def content_hash(paths: list[str]) -> str:
    """Return the SHA-256 of one file, or a hash of those of several."""
    hashes = [str(reading.fingerprint(path)) for path in paths]
    return hashes[0] if len(hashes) == 1 else digest(hashes)
