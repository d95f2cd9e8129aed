"""The load-model stage: check the batch against the reference, and set broken columns aside."""

from statistics import median
from typing import Any

import pandas as pd

from micad.core.sampling import lots
from micad.detectors.model import Model
from micad.detectors.refitting import refit_without
from micad.monitoring.feed import LEAST_ROWS, Incident, check_feed
from micad.stages.fit import fit_in_pieces
from micad.stages.job import Job
from micad.stages.stage import Stage
from micad.store.files import write_json
from micad.store.model_info import read_info
from micad.store.models import load_model, save_model
from micad.store.records import read_parts

_SAMPLE_CELLS = 1_000_000
_TRIAL_ROWS = 2000
_FLOOD = 0.4
_RECENT = 14
_FEWEST_RECENT = 3


def _inputs(job: Job) -> Any:
    return read_info(job.stored_model, verify=True).files


def _work(job: Job) -> str:
    model, rows = load_model(job.stored_model), job.ingested().accepted
    share, start, pieces = max(_SAMPLE_CELLS / len(model.variables), _TRIAL_ROWS) / rows, 0, []
    for part in read_parts(job.records, model.variables):
        pieces.append(part[lots(start, len(part)) < share])
        start += len(part)
    batch = pd.concat(pieces, ignore_index=True)
    check = check_feed(
        model.reference[model.variables], batch, rows=rows, usual_rows=_usual_rows(job)
    )
    broken = [incident.column for incident in check.incidents if incident.column]
    if not broken:
        check.incidents += _floods(model, batch)
        broken = [incident.column for incident in check.incidents if incident.column]
    if broken:
        spared = fit_in_pieces(refit_without(model, broken), job)
        save_model(spared, job.run.work / "model", origin="score", run=job.run.name)
    write_json(job.run.work / "feed.json", check.model_dump(mode="json"))
    job.run.manifest.incidents = len(check.incidents)
    found = " ".join(incident.public for incident in check.incidents) or "The feed is sound."
    return f"model {job.run.manifest.model_version}. {found}"


def _floods(model: Model, batch: pd.DataFrame) -> list[Incident]:
    """A column that is blamed in record after record is broken, in a way that no rule names."""
    batch = batch.drop_duplicates()
    batch = batch[lots(0, len(batch)) < _TRIAL_ROWS / len(batch)]
    if len(batch) < LEAST_ROWS or len(model.variables) < 2 or model.settings.method == "classic":
        return []
    _, judgement = model.judge(batch, own=False)
    shares = (judgement.contributions > model.fitted.threshold).mean(axis=1)
    texts = {
        name: f"'{name}' disagrees with the other values, or with the reference, "
        f"in {share:.0%} of the records."
        for name, share in zip(model.variables, shares, strict=True)
        if share >= _FLOOD
    }
    if len(texts) == len(model.variables):
        return []
    return [
        Incident(column=name, kind="flood", message=text, public=text)
        for name, text in texts.items()
    ]


def _usual_rows(job: Job) -> float | None:
    earlier = [
        run.manifest.rows["scored"]
        for run in job.workspace.runs()
        if run.name < job.run.name
        and (run.manifest.kind, run.manifest.state) == ("score", "completed")
    ]
    return median(earlier[-_RECENT:]) if len(earlier) >= _FEWEST_RECENT else None


LOAD_MODEL = Stage("load-model", _work, _inputs, ("work/model", "work/feed.json"))
