"""The gather stage of a retraining: the sound records of recent batches, less some held back."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.config import InputError
from micad.core.sampling import uniform_hash
from micad.data.keys import KnownRecords
from micad.execution.stage import stage
from micad.history.archive import Archive
from micad.model.recipes import FEWEST_RECORDS
from micad.reading import Ingested
from micad.schemas.columns import LABEL, ROW, written_name
from micad.schemas.recipe import Recipe
from micad.schemas.stages import FeedHistory, HistoryEntry, Records, ScoredBatch, StoredFile
from micad.schemas.versions import entry_of, place_of
from micad.store.files import atomic, stored_file, write_json
from micad.store.models import read_recipe
from micad.store.runs import Run
from micad.store.stage_files import INGESTED, RECORDS

# Half of the newest two fifths is held back, so that both the fit and the test see recent records.
_NEWEST_SHARE = 0.4
_HELD_SHARE = 0.2
_MOST_HELD = 5000


@stage("gather")
def gather(
    window: list[ScoredBatch],
    model: StoredFile,
    history: FeedHistory,
    verdicts: pd.DataFrame,
    run: Run,
) -> Records:
    """Return the records to fit on. Those set aside are for `compare`.

    Args:
        window: The batches to take, oldest first. One that was read for a model with other
            variables is left out.
        model: The current model, whose columns the new one keeps.
        history: The feed's. Each record is taken once, in its newest version.
        verdicts: The feed's verdicts. Records known as anomalies are left out.
    """
    recipe = read_recipe(model.path)
    batches = [run.feed.workspace.run(batch.run, [run.feed]) for batch in window]
    batches = [batch for batch in batches if _has_variables_of(batch, recipe)]
    names, archive = {batch.name for batch in batches}, Archive(history, recipe.columns)
    entries = [entry for entry in history.entries if entry.run in names]
    replaced = np.isin(entry_of(archive.replaced_places), [entry.number for entry in entries])
    total = sum(entry.records for entry in entries) - int(replaced.sum())
    if total < 2 * FEWEST_RECORDS:
        raise InputError(
            f"Retraining needs {2 * FEWEST_RECORDS} records from batches that were scored with "
            f"a sound feed, and there are {total}. Score more nights, or use `micad train`."
        )

    schema = _schema_of(recipe)
    chance = min(_HELD_SHARE, _MOST_HELD / total) / _NEWEST_SHARE
    start, gathered, held = 0, 0, []
    with atomic(run.folder / RECORDS) as draft, pq.ParquetWriter(draft, schema) as writer:
        for part in _labelled_parts(archive, entries, schema, recipe, KnownRecords(verdicts)):
            is_newest = start + np.arange(len(part)) >= (1 - _NEWEST_SHARE) * total
            is_held = is_newest & (uniform_hash(start, len(part)) < chance)
            is_sound = part[LABEL] != 1
            held.append(part[is_sound & is_held])
            table = pa.Table.from_pandas(part[is_sound & ~is_held], schema, preserve_index=False)
            writer.write_table(table)
            gathered += len(table)
            start += len(part)
    with atomic(run.work / "held.parquet") as draft:
        pd.concat(held).to_parquet(draft, index=False)
    description = Ingested(
        columns=recipe.columns, read=gathered, accepted=gathered, rejected=0, causes={}, choices={}
    )
    write_json(run.folder / INGESTED, description.model_dump(mode="json"))
    held_back = sum(len(part) for part in held)
    return Records(
        message=f"{gathered:,} records from {len(batches)} batches, and {held_back:,} held back",
        table=stored_file(run.folder / RECORDS),
        description=stored_file(run.folder / INGESTED),
        set_aside=stored_file(run.work / "held.parquet"),
        content=None,
        read=gathered,
        rejected=0,
    )


def _has_variables_of(run: Run, recipe: Recipe) -> bool:
    """Return True if the run read each of the recipe's variables, and as the same kind."""
    kinds = {column.name: column.kind for column in run.columns()}
    variables = [column for column in recipe.columns if column.role == "variable"]
    return all(kinds.get(column.name) == column.kind for column in variables)


def _schema_of(recipe: Recipe) -> pa.Schema:
    """Return the one Arrow schema into which all batches' records are put."""
    types = {"number": pa.float64(), "date": pa.timestamp("us")}
    values = {column.name: types.get(column.kind, pa.large_string()) for column in recipe.columns}
    as_written = {written_name(name): pa.large_string() for name in recipe.variables}
    return pa.schema({ROW: pa.int64(), **values, LABEL: pa.float64(), **as_written})


def _labelled_parts(
    archive: Archive,
    entries: list[HistoryEntry],
    schema: pa.Schema,
    recipe: Recipe,
    known: KnownRecords,
) -> Iterator[pd.DataFrame]:
    """Yield the entries' records in the schema's columns. A verdict comes before a label."""
    texts = [field.name for field in schema if pa.types.is_large_string(field.type)]
    for entry in entries:
        for part in archive.as_read(entry, schema.names):
            part = part[~place_of(entry.number, part[ROW]).isin(archive.replaced_places)]
            verdicts = known.identify(part, recipe.columns)["label"]
            part = part.reindex(columns=schema.names).astype(dict.fromkeys(texts, "str"))
            part[LABEL] = verdicts.fillna(part[LABEL])
            yield part
