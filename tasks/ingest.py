"""The ingest stage: from the sources to typed records and rejected rows."""

from pathlib import Path
from typing import Any

from micad import reading
from micad.checks.conditions import check_conditions
from micad.schemas.columns import Column
from micad.store.files import digest, write_json
from micad.store.model_info import read_info
from micad.tasks.job import Job
from micad.tasks.request import real_source
from micad.tasks.runner import log
from micad.tasks.stage import stage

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
    if all(not reading.is_url(source) and Path(source).exists() for source in manifest.sources):
        manifest.input_hash = content_hash(manifest.sources)
    files = None if any(map(reading.is_url, manifest.sources)) else manifest.input_hash
    return [files, job.settings_of(*_READ_BY), manifest.kind == "score" and manifest.model_version]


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

    sources = [real_source(source) for source in run.manifest.sources]
    rejected = run.folder / "rejected.parquet"
    found = reading.ingest(
        sources, job.settings, job.records, rejected, columns=columns, progress=progress
    )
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
