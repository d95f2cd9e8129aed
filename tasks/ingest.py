"""The ingest stage: from the sources to typed records and rejected rows."""

from pathlib import Path
from typing import Any

from micad import reading
from micad.config import IngestSettings, parse_settings
from micad.execution.cluster import Cluster
from micad.execution.progress import Progress
from micad.execution.runner import NoBatch
from micad.execution.stage import stage
from micad.execution.workers import Workers
from micad.nights.watermark import Increment
from micad.runs.sources import with_secrets
from micad.schemas.columns import Column
from micad.schemas.stages import ColumnChoices, Records, Source
from micad.store.column_choices import choices_for
from micad.store.files import remove, write_json
from micad.store.stage_files import INGESTED, RECORDS, REJECTED, records_in


@stage("ingest")
def ingest(
    source: Source,
    settings: IngestSettings,
    model_columns: list[Column] | None,
    choices: list[ColumnChoices],
    folder: Path,
    workers: Workers,
) -> Records:
    """Read and validate a table, and return its records.

    Args:
        model_columns: The kinds and formats in which a model's batches are read. Without them,
            these are settled from the data.
        choices: What reviewers chose for the feed's tables. Which of them is for this table shows
            only once that is read, so it is then read again.
        folder: The run's folder.
    """
    overrides: dict[str, object] = {"compute": {"chunk_rows": workers.compute.chunk_rows}}
    config = source.new_rows.config if source.new_rows else None
    locations = [with_secrets(name, config) for name in source.names]
    increment = None
    if source.new_rows:
        id_column = next((c.name for c in model_columns or [] if c.role == "id"), None)
        increment = Increment(source.new_rows, id_column)
        overrides["reading"] = {"query": increment.query(locations[0])}

    def read(chosen: dict[str, Any]) -> reading.Ingested:
        remove(folder / RECORDS)
        return reading.ingest(
            locations,
            parse_settings(settings.given(), chosen, overrides),
            folder / RECORDS,
            folder / REJECTED,
            columns=model_columns,
            progress=Progress("rows").reach,
            sift=increment.new_rows if increment else None,
            # One filter must see all rows of a query, so those are not spread.
            spread=workers.stream if isinstance(workers, Cluster) and not increment else None,
        )

    try:
        ingested = read({})
    except reading.NoRows:
        if source.may_be_empty:
            raise NoBatch("The query has no new rows, so nothing was checked.") from None
        raise
    if chosen := choices_for(choices, [column.name for column in ingested.columns]):
        ingested = read(chosen.settings)
    if increment:
        increment.save_next_watermark(folder)
    write_json(folder / INGESTED, ingested.model_dump(mode="json"))
    return records_in(folder, source.content or reading.fingerprint(folder / RECORDS))
