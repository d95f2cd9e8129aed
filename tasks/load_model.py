"""The load-model stage: check the batch against the reference, and set broken columns aside."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from micad import model_files
from micad.core.sampling import lots
from micad.model.model import Model
from micad.model.recipes import without
from micad.monitoring.calendar import usual_rows
from micad.monitoring.feed import LEAST_ROWS, FeedCheck, check_feed
from micad.schemas.feed import Incident
from micad.store.files import read_json, write_json
from micad.store.model_info import read_info
from micad.store.records import read_parts
from micad.tasks.fit import fit_in_pieces
from micad.tasks.job import Job
from micad.tasks.stage import stage
from micad.tasks.superseding import supersede

_SAMPLE_CELLS = 1_000_000
_TRIAL_ROWS = 2000
_FLOOD = 0.4
_DAYS_OF_A_NIGHT = 3


def _inputs(job: Job) -> Any:
    supersede(job)
    return read_info(job.stored_model, verify=True).files


@stage("load-model", "work/model", "work/feed.json", inputs=_inputs)
def load_model(job: Job) -> str:
    model, rows = model_files.load_model(job.stored_model), job.ingested().accepted
    share = max(_SAMPLE_CELLS / len(model.recipe.variables), _TRIAL_ROWS) / rows
    start, pieces = 0, []
    for part in read_parts(job.records, model.recipe.variables):
        pieces.append(part[lots(start, len(part)) < share])
        start += len(part)
    batch = pd.concat(pieces, ignore_index=True)
    job.run.manifest.day = day = _day_of(batch, job)
    last = [each.work / "feed.json" for each in job.earlier()[-1:]]
    check = check_feed(
        model.recipe.reference[model.recipe.variables],
        batch,
        rows=rows,
        usual_rows=_usual_rows(job, day, rows),
        strays=job.ingested().strays,
        last=next((FeedCheck.model_validate(read_json(p)) for p in last if p.exists()), None),
    )
    if not any(incident.column for incident in check.incidents):
        check.incidents += _floods(model, batch)
    if broken := [incident.column for incident in check.incidents if incident.column]:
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
    names = model.recipe.variables
    if len(batch) < LEAST_ROWS or len(names) < 2 or model.recipe.settings.method == "classic":
        return []
    blamed = model.batch(batch).judgement.contributions > model.fitted.ranker.threshold
    floods = []
    for name, share in zip(names, blamed.mean(axis=1), strict=True):
        if share >= _FLOOD:
            text = f"'{name}' disagrees with the other values, or with the reference, "
            text += f"in {share:.0%} of the records."
            floods.append(Incident(column=name, kind="flood", message=text, public=text))
    return floods if len(floods) < len(names) else []


def _day_of(batch: pd.DataFrame, job: Job) -> date:
    """The day that the records are of, if a date says so; or else the day on which they came."""
    for _, dates in batch.select_dtypes("datetime").dropna(axis=1, how="all").items():
        first, middle, last = dates.quantile([0.1, 0.5, 0.9])
        if (last - first).days <= _DAYS_OF_A_NIGHT:
            return middle.date()
    manifest, file = job.run.manifest, Path(job.run.manifest.sources[0])
    came = datetime.fromtimestamp(file.stat().st_mtime, UTC) if file.exists() else manifest.created
    return came.astimezone(ZoneInfo(job.settings.nightly.timezone)).date()


def _usual_rows(job: Job, day: date, rows: int) -> float | None:
    manifests = (run.manifest for run in job.earlier())
    usual = usual_rows([(m.day or m.created.date(), m.rows["scored"]) for m in manifests], day)
    return usual and min(max(rows, usual.low), usual.high)
