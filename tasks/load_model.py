"""The load-model stage: check the batch against the reference, and set broken columns aside."""

from statistics import median
from typing import Any

import pandas as pd

from micad import model_files
from micad.core.sampling import lots
from micad.model.model import Model
from micad.model.recipes import without
from micad.monitoring.feed import LEAST_ROWS, Incident, check_feed
from micad.store.files import write_json
from micad.store.model_info import read_info
from micad.store.records import read_parts
from micad.tasks.fit import fit_in_pieces
from micad.tasks.job import Job
from micad.tasks.stage import stage

_SAMPLE_CELLS = 1_000_000
_TRIAL_ROWS = 2000
_FLOOD = 0.4
_RECENT = 14
_FEWEST_RECENT = 3


def _inputs(job: Job) -> Any:
    return read_info(job.stored_model, verify=True).files


@stage("load-model", "work/model", "work/feed.json", inputs=_inputs)
def load_model(job: Job) -> str:
    model, rows = model_files.load_model(job.stored_model), job.ingested().accepted
    share, start, pieces = (
        max(_SAMPLE_CELLS / len(model.recipe.variables), _TRIAL_ROWS) / rows,
        0,
        [],
    )
    for part in read_parts(job.records, model.recipe.variables):
        pieces.append(part[lots(start, len(part)) < share])
        start += len(part)
    batch = pd.concat(pieces, ignore_index=True)
    check = check_feed(
        model.recipe.reference[model.recipe.variables],
        batch,
        rows=rows,
        usual_rows=_usual_rows(job),
    )
    broken = [incident.column for incident in check.incidents if incident.column]
    if not broken:
        check.incidents += _floods(model, batch)
        broken = [incident.column for incident in check.incidents if incident.column]
    if broken:
        spared = fit_in_pieces(without(model.recipe, broken, "broken in this batch"), job)
        model_files.save_model(spared, job.run.work / "model", origin="score", run=job.run.name)
    write_json(job.run.work / "feed.json", check.model_dump(mode="json"))
    job.run.manifest.incidents = len(check.incidents)
    found = " ".join(incident.public for incident in check.incidents) or "The feed is sound."
    return f"model {job.run.manifest.model_version}. {found}"


def _floods(model: Model, batch: pd.DataFrame) -> list[Incident]:
    """A column that is blamed in record after record is broken, in a way that no rule names."""
    batch = batch.drop_duplicates()
    batch = batch[lots(0, len(batch)) < _TRIAL_ROWS / len(batch)]
    if (
        len(batch) < LEAST_ROWS
        or len(model.recipe.variables) < 2
        or model.recipe.settings.method == "classic"
    ):
        return []
    judgement = model.batch(batch).judgement
    shares = (judgement.contributions > model.fitted.ranker.threshold).mean(axis=1)
    texts = {
        name: f"'{name}' disagrees with the other values, or with the reference, "
        f"in {share:.0%} of the records."
        for name, share in zip(model.recipe.variables, shares, strict=True)
        if share >= _FLOOD
    }
    if len(texts) == len(model.recipe.variables):
        return []
    return [
        Incident(column=name, kind="flood", message=text, public=text)
        for name, text in texts.items()
    ]


def _usual_rows(job: Job) -> float | None:
    earlier = [run.manifest.rows["scored"] for run in job.earlier()]
    return median(earlier[-_RECENT:]) if len(earlier) >= _FEWEST_RECENT else None
