"""Gathering a run's summary from the files that its stages left."""

import pandas as pd

from micad.detectors.model import Model
from micad.monitoring.feed import LEAST_ROWS, FeedCheck
from micad.report.alarms import false_alarms
from micad.report.cases import Cases, id_text
from micad.report.picking import in_order, pick
from micad.report.summary import Alarms, Entity, Night, Rows, Rule, Summary
from micad.report.tally import Tally, measure
from micad.schemas.columns import ROW, Column
from micad.stages.job import Job
from micad.store.files import read_json
from micad.store.records import read_parts

_MOST_DETAILED = 300
_DETAILED_CELLS = 20_000
_MOST_EXPECTED = 40  # variables, up to which a case says what was expected of each
_MOST_LISTED = 20
_NIGHTS = 30


def summarise(job: Job) -> tuple[Summary, pd.DataFrame]:
    """Return the summary, and the records of its queue followed by those of its random sample."""
    run, model, ingested, settings = job.run, job.model(), job.ingested(), job.resolved()
    rows, tally = Rows(**run.manifest.rows), Tally(run, model)
    queue = pd.read_parquet(run.work / "queue.parquet")
    chosen = [*queue["row"].tolist(), *tally.random_rows]
    records = in_order(pick(job.records, ROW, chosen), ROW, chosen)
    amount = settings.amount if _is_number(model, settings.amount) else None
    cases = Cases(
        model,
        records.iloc[: len(queue)],
        queue,
        pick(run.folder / "cells.parquet", "row", chosen, ["row", "variable", "contribution"]),
        own=job.own,
        amount=amount,
        detailed=min(_MOST_DETAILED, _DETAILED_CELLS // records.shape[1] + 1),
        every=len(model.variables) <= _MOST_EXPECTED,
    )
    checked = run.manifest.kind == "score"
    feed = FeedCheck.model_validate(read_json(run.work / "feed.json") if checked else {})
    id_column = model.id if model.id in records else None
    entities, (repeats, repeated) = _entities(job), _repeats(job, id_column)
    fitted, rate = model.fitted, model.settings.false_alarm_rate
    alarms = false_alarms(fitted.scores, fitted.threshold, rate, rows.scored)
    if job.own:  # the estimate was made from these very flags, so it cannot exceed them
        alarms = Alarms(low=min(alarms.low, rows.flagged), high=min(alarms.high, rows.flagged))
    labelled = None
    if tally.labelled:
        labelled = measure(run, model, tally.labelled, settings.metrics, settings.review_budget)
    summary = Summary(
        run=run.name,
        title=run.title.partition(" ")[2],
        created=f"{run.manifest.created:%Y-%m-%d %H:%M} UTC",
        model_version=run.manifest.model_version,
        method=model.settings.method,
        own=job.own,
        reference_records=model.records,
        id=id_column,
        amount=amount,
        entity=model.settings.entity,
        rows=rows,
        threshold=model.fitted.threshold,
        false_alarms=alarms,
        feed="unchecked" if not checked else "checked" if rows.scored >= LEAST_ROWS else "small",
        incidents=feed.incidents,
        drift=feed.drift,
        trend=trend(job),
        queue=cases.all(),
        random_rows=tally.random_rows,
        histogram=tally.histogram,
        flags=tally.flags,
        groups=tally.groups(),
        variables=model.fitted.quality,
        rules=[Rule.model_validate(rule) for rule in model.fitted.engine.rules()],
        entities=[Entity.model_validate(each) for each in entities[:_MOST_LISTED]],
        entity_findings=len(entities),
        repeats=repeats,
        repeated=repeated,
        causes=ingested.causes,
        columns=_as_used(ingested.columns, model),
        sources=ingested.choices,
        labelled=labelled,
    )
    return summary, records


def trend(job: Job) -> list[Night]:
    """Return the recent batches that were scored with a stored model, this one last."""
    if job.run.manifest.kind != "score":
        return []
    earlier = [
        run.manifest
        for run in job.workspace.runs()
        if run.name < job.run.name
        and (run.manifest.kind, run.manifest.state) == ("score", "completed")
    ]
    return [
        Night(
            day=f"{each.created:%Y-%m-%d}",
            scored=each.rows["scored"],
            flagged=each.rows["flagged"],
            incidents=each.incidents,
        )
        for each in [*earlier, job.run.manifest][-_NIGHTS:]
    ]


def _is_number(model: Model, name: str | None) -> bool:
    return any((v.name, v.kind) == (name, "number") for v in model.fitted.engine.variables)


def _as_used(columns: list[Column], model: Model) -> list[Column]:
    """A variable that the feed had broken was read as one, and then left out by the model."""
    used = {column.name: column for column in model.columns}
    return [used.get(each.name, each) if each.role == "variable" else each for each in columns]


def _entities(job: Job) -> list[dict[str, object]]:
    path = job.run.folder / "entities.parquet"
    return pd.read_parquet(path).to_dict("records") if path.exists() else []


def _repeats(job: Job, id_column: str | None) -> tuple[list[tuple[str, str]], int]:
    """The first few repeats, each by its name and that of its original, and the count of all."""
    pairs, count = list[list[int]](), 0
    for part in read_parts(job.run.folder / "repeats.parquet", ["row", "first_row"]):
        pairs += part.head(_MOST_LISTED - len(pairs)).to_numpy().tolist()
        count += len(part)
    names = {row: f"row {row}" for pair in pairs for row in pair}
    if id_column and names:
        found = pick(job.records, ROW, list(names), [ROW, id_column])
        names |= {row: id_text(each) or names[row] for row, each in found.itertuples(index=False)}
    return [(names[row], names[first]) for row, first in pairs], count
