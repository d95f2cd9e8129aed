"""Gathering all that is told about a run, so that the report has only to render it."""

from pathlib import Path
from typing import Any

import pandas as pd

from micad.model.cases import Cases, id_of, rejected_cases, shown_values
from micad.model.model import Model
from micad.monitoring.feed import LEAST_ROWS, FeedCheck
from micad.ranking.alarms import false_alarms
from micad.schemas.columns import ROW, Column
from micad.schemas.stages import CheckedFeed, Findings, Records, RunFacts
from micad.schemas.summary import ROLES, Alarms, Case, Entity, Night, Rows, Rule, Summary
from micad.scoring.parts import Parts
from micad.scoring.ranking import Ranking
from micad.store.files import read_json
from micad.store.records import in_order, pick, read_parts, read_rejected
from micad.store.stage_files import description_of

_MOST_DETAILED = 300
_DETAILED_CELLS = 20_000
_MOST_LISTED = 20
_MOST_MEMBERS = 200  # of a group, that a case lists
_NIGHTS = 30


def summarise(
    ranking: Ranking,
    records: Records,
    parts: Parts,
    findings: Findings,
    checked: CheckedFeed | None,
    facts: RunFacts,
    folder: Path,
) -> Summary:
    """Return all that the report says of the run in `folder`."""
    model, ingested = parts.model(), description_of(records)
    recipe, fitted, budget = model.recipe, model.fitted, model.recipe.settings.review_budget
    tally, cases, found = ranking.tally, ranking.cases, ranking.findings
    rows = Rows(
        read=ingested.read,
        scored=ingested.accepted,
        rejected=ingested.rejected,
        flagged=tally.flagged,
        cleared=tally.cleared,
    )
    feed = FeedCheck.model_validate(read_json(checked.check.path) if checked else {})
    entities, (repeats, repeated) = _entities(findings), _repeats(parts, folder)
    ranker, rate = fitted.ranker, recipe.settings.false_alarm_rate
    alarms = false_alarms(ranker.scores, ranker.threshold, rate, rows.scored)
    return Summary(
        run=facts.name,
        title=facts.table_name,
        created=f"{facts.created:%Y-%m-%d %H:%M} UTC",
        model_version=facts.model_version,
        method=recipe.settings.method,
        own=parts.own,
        reference_records=recipe.records,
        id=next((column.name for column in ingested.columns if column.role == "id"), None),
        **{key: getattr(fitted.roles, key) for key in ROLES},
        rows=rows,
        threshold=ranker.threshold,
        # There cannot be more false alarms than flags.
        false_alarms=Alarms(low=min(alarms.low, rows.flagged), high=min(alarms.high, rows.flagged)),
        feed="unchecked" if not checked else "checked" if rows.scored >= LEAST_ROWS else "small",
        incidents=feed.incidents,
        drift=feed.drift,
        trend=_trend(facts, rows, checked.incidents) if checked else [],
        queue=_described(parts, folder, ingested.columns, cases[:budget], found),
        cases=len(cases),
        findings=found["check"].value_counts().to_dict(),
        held_back=ranking.held,
        notes=[*model.notes(), *read_json(parts.folder / "notes.json")],
        random_rows=tally.random_rows,
        histogram=tally.histogram,
        flags=dict(tally.flags.most_common()),
        groups=tally.groups(model),
        variables=fitted.quality,
        rules=[Rule(**rule) for rule in fitted.engine.rules()],
        entities=[Entity.model_validate(each) for each in entities[:_MOST_LISTED]],
        entity_findings=len(entities),
        repeats=repeats,
        repeated=repeated,
        causes=ingested.causes,
        columns=_as_used(ingested.columns, model),
        sources=ingested.choices,
        labelled=tally.measure(model, recipe.settings.metrics, budget),
    )


def _trend(facts: RunFacts, rows: Rows, incidents: int) -> list[Night]:
    """Return the feed's last batches, with this one at the end."""
    counts = [(b.created, b.scored, b.flagged, b.incidents) for b in facts.earlier or []]
    counts.append((facts.created, rows.scored, rows.flagged, incidents))
    return [
        Night(day=f"{created:%Y-%m-%d}", scored=scored, flagged=flagged, incidents=broken)
        for created, scored, flagged, broken in counts[-_NIGHTS:]
    ]


def _described(
    parts: Parts, folder: Path, columns: list[Column], cases: pd.DataFrame, found: pd.DataFrame
) -> list[Case]:
    """Each case is told by its leading record."""
    model, leads = parts.model(), list(dict.fromkeys(cases["row"]))
    found = found[found["row"].isin(leads)]
    twins = [r["row"] for each in found["related"].dropna() for r in each if not r["run"]]
    records = pick(parts.records, ROW, [*leads, *twins])
    values = dict(zip(records[ROW], shown_values(model.recipe.columns, records), strict=True))
    scored = [row for row in leads if row in values]
    files = sorted(parts.folder.glob("*-cells.parquet"))
    described = Cases(
        model,
        in_order(records, ROW, scored),
        in_order(pick(folder / "scores.parquet", "row", scored), "row", scored),
        pd.concat([pick(part, "row", scored) for part in files]),
        found,
        own=parts.own,
        detailed=min(_MOST_DETAILED, _DETAILED_CELLS // len(model.recipe.columns) + 1),
    ).all()
    refused = read_rejected(folder, columns)
    described += rejected_cases(model, refused[refused[ROW].isin(leads)], found)
    by_row = {case.row: case.with_twins(values, model.recipe.id) for case in described}
    return [_of_group(by_row[each.row], each) for each in cases.itertuples()]


def _of_group(case: Case, entry: Any) -> Case:
    changes = {"members": entry.rows[:_MOST_MEMBERS], "size": len(entry.rows)}
    if not case.terms:
        changes["score"] = entry.score
    if isinstance(entry.group, str):
        changes["group"] = entry.group
        changes["at_stake"] = None if pd.isna(entry.at_stake) else entry.at_stake
    if not (entry.score and case.flagged):  # then it has no reason but its finding's
        first = next(each for each in case.findings if each.group == changes.get("group"))
        changes |= {"reason": first.message, "top_variable": first.variable or "", "flagged": False}
    return case.model_copy(update=changes)


def _as_used(columns: list[Column], model: Model) -> list[Column]:
    """A variable that the feed had broken was read as one, and then left out by the model."""
    used = {column.name: column for column in model.recipe.columns}
    return [used.get(each.name, each) if each.role == "variable" else each for each in columns]


def _entities(findings: Findings) -> list[dict[str, object]]:
    return pd.read_parquet(findings.entities.path).to_dict("records") if findings.entities else []


def _repeats(parts: Parts, folder: Path) -> tuple[list[tuple[str, str]], int]:
    """The first few repeats, each by its name and that of its original, and the count of all."""
    model = parts.model()
    pairs, count = list[list[int]](), 0
    for part in read_parts(folder / "repeats.parquet", ["row", "first_row"]):
        pairs += part.head(_MOST_LISTED - len(pairs)).to_numpy().tolist()
        count += len(part)
    rows = [row for pair in pairs for row in pair]
    found = pick(parts.records, ROW, rows, [model.recipe.id or ROW])
    names = {row: id_of(model, found, k) or f"row {row}" for k, row in enumerate(found[ROW])}
    return [(names[row], names[first]) for row, first in pairs], count
