"""The ingest stage: from the sources to typed records and rejected rows."""

from pathlib import Path
from typing import Any

from micad import reading
from micad.config import IngestSettings, parse_settings
from micad.data.related.joining import for_own_columns
from micad.execution.cluster import Cluster
from micad.execution.progress import Progress
from micad.execution.runner import NoBatch
from micad.execution.stage import stage
from micad.execution.workers import Workers
from micad.history.known import drop_rows, write_known
from micad.history.remembering import recognition_for
from micad.history.sifting import sift
from micad.nights.watermark import Increment, without_watermark
from micad.runs.sources import with_secrets
from micad.schemas.columns import own_columns
from micad.schemas.stages import ColumnChoices, FeedHistory, Records, Source, StoredFile
from micad.scoring.relating import join_tables
from micad.store.column_choices import choices_for
from micad.store.files import remove, write_json
from micad.store.model_info import columns_of_model
from micad.store.stage_files import INGESTED, KNOWN, RECORDS, REJECTED, records_in


@stage("ingest")
def ingest(
    source: Source,
    settings: IngestSettings,
    model: StoredFile | None,
    history: FeedHistory | None,
    choices: list[ColumnChoices],
    folder: Path,
    workers: Workers,
) -> Records:
    """Read and validate a table, and return those of its records that are to be judged.

    Args:
        model: The one in whose kinds and formats a batch is read. Without it, these are settled
            from the data.
        history: That of a batch's feed. What it has judged already is left out.
        choices: What reviewers chose for the feed's tables. Which of them is for this table shows
            only once that is read, so it is then read again.
        folder: The run's folder.
    """
    model_columns = columns_of_model(model.path) if model else None
    overrides: dict[str, object] = {"compute": {"chunk_rows": workers.compute.chunk_rows}}
    config = source.new_rows.config if source.new_rows else None
    locations = [with_secrets(name, config) for name in source.names]
    increment = None
    if source.new_rows:
        id_column = next((c.name for c in model_columns or [] if c.role == "id"), None)
        increment = Increment(source.new_rows, id_column)
        overrides["reading"] = {"query": source.new_rows.query}

    def read(chosen: dict[str, Any]) -> reading.Ingested:
        remove(folder / RECORDS)
        return reading.ingest(
            locations,
            for_own_columns(parse_settings(settings.given(), chosen, overrides)),
            folder / RECORDS,
            folder / REJECTED,
            columns=own_columns(model_columns) if model_columns else None,
            progress=Progress("rows").reach,
            sift=increment,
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
    content = source.content or reading.fingerprint(folder / RECORDS)

    if model and history:
        recognition = recognition_for(model.path, ingested.columns, history.watermark)
        sifted = sift(folder / RECORDS, history, recognition, workers)
        write_known(folder / KNOWN, sifted, history)
        if unchanged := len(sifted.passed_over):
            drop_rows(folder / RECORDS, sifted.passed_over["row"], workers.compute.chunk_rows)
            ingested.unchanged, ingested.accepted = unchanged, ingested.accepted - unchanged
    elif source.watermark:
        ingested.columns = without_watermark(ingested.columns, source.watermark, settings)
    if source.tables or any(column.table for column in model_columns or ()):
        sources = {
            name: with_secrets(table.name, source.config) for name, table in source.tables.items()
        }
        in_force = parse_settings(settings.given(), chosen.settings if chosen else {})
        join_tables(folder, ingested, sources, in_force, model_columns)
    write_json(folder / INGESTED, ingested.model_dump(mode="json"))
    return records_in(folder, content)
