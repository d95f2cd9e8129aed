"""Where the first stages' files lie in a run's folder, and reading their descriptions."""

from pathlib import Path

from micad.reading import Ingested
from micad.schemas.stages import Records
from micad.store.files import read_json, stored_file, stored_file_if_any

RECORDS = "work/records.parquet"
INGESTED = "work/ingested.json"
REJECTED = "rejected.parquet"
KNOWN = "work/known"
UNPUBLISHED = "work/unpublished"  # an empty file: the table of `[publish]` has lost the run's rows
HELD_BACK = "work/held-back.parquet"
TABLES = "work/tables"  # a file for each related table
FEED_CHECK = "work/feed.json"


def records_in(folder: Path, content: str | None) -> Records:
    """Return the result of the ingest stage whose files lie in this run's folder."""
    ingested = Ingested.model_validate(read_json(folder / INGESTED))
    message = f"{ingested.read:,} rows read, {ingested.rejected:,} rejected"
    if ingested.unchanged:
        message += f", {ingested.unchanged:,} judged before"
    return Records(
        message=message,
        table=stored_file(folder / RECORDS),
        description=stored_file(folder / INGESTED),
        set_aside=stored_file(folder / REJECTED),
        content=content,
        read=ingested.read,
        rejected=ingested.rejected,
        unchanged=ingested.unchanged,
        known=stored_file_if_any(folder / KNOWN),
    )


def description_of(records: Records) -> Ingested:
    """Return the records' columns and counts, and how their sources were read."""
    return Ingested.model_validate(read_json(records.description.path))
