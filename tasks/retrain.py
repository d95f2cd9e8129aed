"""Retraining's own stages: gather recent sound records, and compare the new model with the old."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.config import InputError
from micad.core.encoding import encode
from micad.core.sampling import lots
from micad.feedback.identity import Verdicts
from micad.model.model import Model
from micad.model.recipes import FEWEST_RECORDS
from micad.model_files import load_model
from micad.reading import Ingested
from micad.schemas.columns import LABEL, ROW, written_name
from micad.schemas.recipe import Recipe
from micad.store.files import atomic, digest, read_json, write_json
from micad.store.models import read_recipe
from micad.store.records import read_parts
from micad.store.runs import Run
from micad.store.verdicts import history
from micad.tasks.job import Job
from micad.tasks.stage import stage

_HELD_SHARE = 0.2  # of the window, taken from its newest two fifths
_MOST_HELD = 5000
_GATHERED = ("work/records.parquet", "work/held.parquet", "work/ingested.json")


def _window(job: Job) -> list[Run]:
    """The latest nights that were scored with a sound feed, each content once."""
    distinct = list({run.manifest.input_hash: run for run in job.earlier()}.values())
    recent = distinct[-job.settings.nightly.retrain_window :]
    sound = (run for run in recent if not run.manifest.incidents)
    return [run for run in sound if (run.work / "records.parquet").exists()]


def _gather_inputs(job: Job) -> Any:
    verdicts = history(job.workspace)[["key", "verdict"]].fillna("").to_numpy().tolist()
    return [[run.name for run in _window(job)], digest(verdicts)]


@stage("gather", *_GATHERED, inputs=_gather_inputs)
def gather(job: Job) -> str:
    recipe, verdicts = read_recipe(job.stored_model), Verdicts(history(job.workspace))
    types = {"number": pa.float64(), "date": pa.timestamp("us")}
    fields = {c.name: types.get(c.kind, pa.large_string()) for c in recipe.columns}
    texts = {written_name(name): pa.large_string() for name in recipe.variables}
    shape = pa.schema({ROW: pa.int64(), **fields, LABEL: pa.float64(), **texts})
    window = [run for run in _window(job) if _fits(run, recipe)]
    total = sum(run.manifest.rows["scored"] for run in window)
    if total < 2 * FEWEST_RECORDS:
        raise InputError(
            f"Retraining needs {2 * FEWEST_RECORDS} records from batches that were scored with "
            f"a sound feed, and there are {total}. Score more nights, or use `micad train`."
        )
    start, kept, held, share = 0, 0, [], min(_MOST_HELD / (_HELD_SHARE * total), 1) / 2
    parts = (read_parts(run.work / "records.parquet", shape.names) for run in window)
    with atomic(job.records) as draft, pq.ParquetWriter(draft, shape) as writer:
        for part in chain.from_iterable(parts):
            label = verdicts.on(part, recipe.columns)["label"]
            part = part.reindex(columns=shape.names)
            part[LABEL] = label.fillna(part[LABEL])
            for name in (field.name for field in shape if pa.types.is_large_string(field.type)):
                part[name] = part[name].astype("str")
            newest = start + np.arange(len(part)) >= (1 - 2 * _HELD_SHARE) * total
            back = newest & (lots(start, len(part)) < share)
            sound, start = part[LABEL] != 1, start + len(part)
            held.append(part[sound & back])
            table = pa.Table.from_pandas(part[sound & ~back], shape, preserve_index=False)
            writer.write_table(table)
            kept += len(table)
    with atomic(job.run.work / "held.parquet") as draft:
        pd.concat(held).to_parquet(draft, index=False)
    found = Ingested(
        columns=recipe.columns, read=kept, accepted=kept, rejected=0, causes={}, choices={}
    )
    write_json(job.run.work / "ingested.json", found.model_dump(mode="json"))
    job.run.manifest.rows = {"read": kept, "rejected": 0}
    return f"{kept:,} records from {len(window)} batches, and {sum(map(len, held)):,} held back"


def _fits(run: Run, recipe: Recipe) -> bool:
    """False for a batch that was read for a model with other variables."""
    kinds = {c["name"]: c["kind"] for c in read_json(run.work / "ingested.json")["columns"]}
    return all(kinds.get(c.name) == c.kind for c in recipe.columns if c.role == "variable")


@stage("compare", "work/comparison.json")
def compare(job: Job) -> str:
    held = pd.read_parquet(job.run.work / "held.parquet")
    old, new = (_errors(model, held) for model in (load_model(job.stored_model), job.model()))
    # Each variable counts alike, whatever its unit, and a gross error no more than a large one.
    gross = np.nanquantile(np.hstack([old, new]), 0.99, axis=1)[:, None]
    scales = np.fmax(np.nanmean(np.fmin(old, gross), axis=1), 0.05 * _spreads(job.model()))[:, None]
    old, new = (np.nanmean(np.minimum(errors / scales, 20), axis=0) for errors in (old, new))
    change, chance = float(np.mean(new - old)), float(np.std(new - old) / np.sqrt(len(old)))
    before, after = float(old.mean()), float(new.mean())
    found = {"records": len(held), "before": before, "after": after, "no_worse": change <= chance}
    write_json(job.run.work / "comparison.json", found)
    return f"error on {len(held):,} held-back records: {before:.3f} before, {after:.3f} after"


def _errors(model: Model, table: pd.DataFrame) -> np.ndarray:
    """How far each value lies from the expected one: 0 or 1 for a category. Dates move on."""
    engine = model.fitted.engine
    raw, errors = encode(engine.variables, table), []
    for place, variable in enumerate(engine.variables):
        apart = np.abs(engine.expect(raw, place, own=True, context=False).value - raw[place])
        errors.append(np.zeros(len(table)) if variable.kind == "date" else np.nan_to_num(apart))
        if variable.kind == "category":
            errors[-1] = np.where(np.isnan(raw[place]), 0.0, apart != 0)
    return np.array(errors)


def _spreads(model: Model) -> np.ndarray:
    variables = model.fitted.engine.variables
    raw = pd.DataFrame(encode(variables, model.recipe.reference).T)
    widths = (raw.quantile(0.9) - raw.quantile(0.1)).to_numpy()
    numbers = np.array([each.kind == "number" for each in variables])
    return np.where(numbers & (widths > 0), widths, 1.0)
