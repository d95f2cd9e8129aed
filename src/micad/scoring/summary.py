"""Gathering all that is reported of a run, so that the report has only to render it."""

from pathlib import Path

import pandas as pd

from micad.cases.building import CaseBuilder, QueueEntry
from micad.cases.explaining import CaseExplainer
from micad.cases.values import ids_by_row
from micad.data.money_units import money_unit
from micad.history.known import count_changed
from micad.model.model import Model
from micad.monitoring.feed import MIN_ROWS, FeedCheck
from micad.ranking.alarms import among_flags, false_alarms
from micad.reading.rejected import read_rejected
from micad.schemas.cases import LEVEL_NAMES, Case, Rule
from micad.schemas.columns import ROW, Column
from micad.schemas.stages import CheckedFeed, Findings, Records, RunFacts
from micad.schemas.summary import (
    ROLES,
    Alarms,
    EntityPattern,
    FeedState,
    RowCounts,
    Summary,
    TrendPoint,
)
from micad.scoring.parts import Parts
from micad.scoring.ranking import Ranking
from micad.store.files import FORMAT_VERSION, read_json
from micad.store.listed import findings_by_row, scores_by_row, twin_rows
from micad.store.records import in_order, pick, read_parts
from micad.store.stage_files import description_of
from micad.wording.notes import opening_sentence
from micad.wording.relations import table_use

# The first cases get a detail, up to so many cases and so many values. That keeps the page small.
_MOST_DETAILED_CASES = 300
_MOST_DETAILED_VALUES = 20_000
_MOST_LISTED = 20  # patterns by entity, and repeated records; their files have the rest
_TREND_BATCHES = 30  # a month of nights


def summarise(
    ranking: Ranking,
    records: Records,
    parts: Parts,
    findings: Findings,
    checked_feed: CheckedFeed | None,
    facts: RunFacts,
    folder: Path,
) -> Summary:
    """Return all that the report says of the run in `folder`.

    Args:
        parts: With the folder in which the micad stage left its files.
        checked_feed: None for a table that is judged against itself.
    """
    model, ingested, tally = parts.model(), description_of(records), ranking.tally
    recipe, fitted = model.recipe, model.fitted
    budget = recipe.settings.review_budget
    rows = RowCounts(
        read=ingested.read,
        scored=ingested.accepted,
        rejected=ingested.rejected,
        flagged=tally.flagged,
        cleared=tally.cleared,
        unchanged=ingested.unchanged,
        changed=count_changed(records.known.path) if records.known else 0,
    )
    feed = FeedCheck.model_validate(read_json(checked_feed.check.path) if checked_feed else {})
    entities = pd.read_parquet(findings.entities.path) if findings.entities else pd.DataFrame()
    mended = {case.row: case.money for case in ranking.mended}
    id_column = next((column.name for column in ingested.columns if column.role == "id"), None)
    levels = ranking.queue.cases["level"]
    repeats, repeat_count = _repeats(parts, folder)
    return Summary(
        format_version=FORMAT_VERSION,
        run=facts.name,
        title=facts.table_name,
        created=f"{facts.created:%Y-%m-%d %H:%M} UTC",
        model_version=facts.model_version,
        method=recipe.settings.method,
        own=parts.own,
        reference_records=recipe.records,
        id=id_column,
        number=fitted.roles.reference or fitted.roles.document or id_column,
        **{role: getattr(fitted.roles, role) for role in ROLES},
        roles=fitted.roles.as_dict(),
        entity_name=fitted.roles.entity_name,
        entered=fitted.roles.entered,
        currency=fitted.roles.currency,
        money=fitted.roles.money.name if fitted.roles.money else None,
        money_columns=_money_columns(model),
        money_unit=money_unit(fitted.roles.money, ingested.columns, recipe.settings.base_currency),
        opening=opening_sentence(fitted.roles.as_dict()),
        rows=rows,
        threshold=fitted.ranker.threshold,
        false_alarms=_false_alarms(model, rows, ranking.queue.cases),
        feed=_feed_state(checked_feed, rows),
        incidents=feed.incidents,
        drift=feed.drift,
        trend=_trend(facts, rows, checked_feed.incidents) if checked_feed else [],
        queue=_first_cases(ranking, budget, parts, ingested.columns, folder),
        cases=len(ranking.queue.cases),
        levels={level: int((levels == level).sum()) for level in LEVEL_NAMES},
        findings=ranking.queue.shown,
        mended=len(mended),
        put_right=sum(abs(money or 0) for money in mended.values()),
        held_back=ranking.queue.held_back,
        notes=[
            *model.notes(),
            *map(table_use, ingested.tables),
            *read_json(parts.folder / "notes.json"),
        ],
        random_rows=tally.random_rows,
        histogram=tally.histogram,
        flags=dict(tally.flags_by_variable.most_common()),
        groups=tally.peer_groups(model),
        variables=fitted.quality,
        rules=[Rule(**rule) for rule in fitted.engine.rules()],
        entities=list(
            map(EntityPattern.model_validate, entities[:_MOST_LISTED].to_dict("records"))
        ),
        entity_findings=len(entities),
        repeats=repeats,
        repeated=repeat_count,
        causes=ingested.causes,
        columns=_columns_as_used(ingested.columns, model),
        sources=ingested.choices,
        tables=ingested.tables,
        labelled=tally.measure(model, recipe.settings.metrics, budget),
    )


def _first_cases(
    ranking: Ranking, count: int, parts: Parts, columns: list[Column], folder: Path
) -> list[Case]:
    """Return the first `count` cases of the queue, with all that the model can add to them."""
    model = parts.model()
    entries = QueueEntry.all_in(ranking.queue.cases[:count])
    leads = list(dict.fromkeys(entry.lead for entry in entries))
    findings = findings_by_row(ranking.queue.first_findings)
    records = pick(parts.records, ROW, leads + twin_rows(findings))
    rejected = read_rejected(folder / "rejected.parquet", columns)
    rejected = rejected[rejected[ROW].isin(leads)]
    rejected_rows = set(rejected[ROW])
    scored_leads = [row for row in leads if row not in rejected_rows]
    scores = scores_by_row(pick(folder / "scores.parquet", "row", scored_leads))
    builder = CaseBuilder(
        findings,
        scores,
        [records, rejected],
        model.recipe.columns,
        model.recipe.id,
        _money_columns(model),
    )

    cell_files = sorted(parts.folder.glob("*-cells.parquet"))
    explainer = CaseExplainer(
        model,
        builder,
        in_order(records, ROW, scored_leads),
        pd.concat([pick(file, "row", scored_leads) for file in cell_files]),
        own=parts.own,
        detailed=min(_MOST_DETAILED_CASES, _MOST_DETAILED_VALUES // len(model.recipe.columns) + 1),
    )
    return [explainer.explained(builder.for_queue(entry)) for entry in entries]


def _money_columns(model: Model) -> list[str]:
    """Return the columns whose values are sums of money."""
    money = model.fitted.roles.money
    if money is None:
        return []
    names = (money.amount, money.debit, money.credit, money.unit_price, money.converted)
    return [name for name in names if name]


def _false_alarms(model: Model, rows: RowCounts, queue: pd.DataFrame) -> Alarms:
    """Return the estimates of false alarms, neither of which exceeds the number of flags."""
    ranker, rate = model.fitted.ranker, model.recipe.settings.false_alarm_rate
    alarms = false_alarms(ranker.scores, ranker.threshold, rate, rows.scored)
    flagging = queue[queue["score"] != 0]
    flags = {level: cases["rows"].explode().nunique() for level, cases in flagging.groupby("level")}
    return among_flags(alarms, rows.flagged, flags.get("unusual", 0), flags.get("likely", 0))


def _feed_state(checked_feed: CheckedFeed | None, rows: RowCounts) -> FeedState:
    """Return whether the batch was checked as a whole."""
    if checked_feed is None:
        return "unchecked"
    return "checked" if rows.scored >= MIN_ROWS else "small"


def _trend(facts: RunFacts, rows: RowCounts, incidents: int) -> list[TrendPoint]:
    """Return the counts of the feed's last batches, with this one at the end."""
    counts = [(b.created, b.scored, b.flagged, b.incidents) for b in facts.earlier or []]
    counts.append((facts.created, rows.scored, rows.flagged, incidents))
    return [
        TrendPoint(day=f"{created:%Y-%m-%d}", scored=scored, flagged=flagged, incidents=broken)
        for created, scored, flagged, broken in counts[-_TREND_BATCHES:]
    ]


def _columns_as_used(columns: list[Column], model: Model) -> list[Column]:
    """Return the columns as they were read, but with any that the model left out marked so.

    That happens to a variable that a feed incident has broken.
    """
    in_model = {column.name: column for column in model.recipe.columns}
    return [
        in_model.get(column.name, column) if column.role == "variable" else column
        for column in columns
    ]


def _repeats(parts: Parts, folder: Path) -> tuple[list[tuple[str, str]], int]:
    """Return the names of the first few repeated records and their originals, and a full count."""
    pairs: list[list[int]] = []
    count = 0
    for part in read_parts(folder / "repeats.parquet", ["row", "first_row"]):
        pairs += part.head(_MOST_LISTED - len(pairs)).to_numpy().tolist()
        count += len(part)
    id_column = parts.model().recipe.id
    records = pick(parts.records, ROW, [row for pair in pairs for row in pair], [id_column or ROW])
    names = {row: id or f"row {row}" for row, id in ids_by_row(records, id_column).items()}
    return [(names[row], names[first_row]) for row, first_row in pairs], count
