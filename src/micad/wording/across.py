"""The wording of what shows only across records: periods, repeats, leans and bursts."""

from micad.schemas.facts import Burst, Lean, OddEntity, OutsidePeriod, RepeatedRecord, SameRecord
from micad.wording.display import period, show
from micad.wording.sentences import clause


@clause.register
def _outside_period(facts: OutsidePeriod) -> str:
    rest = period(facts.first, facts.last)
    return f"{facts.variable} is {facts.day}; the batch is from {rest}"


@clause.register
def _repeated_record(facts: RepeatedRecord) -> str:
    where = "all but its id" if facts.has_id else "every column"
    return f"the record equals row {facts.first_row} in {where}"


@clause.register
def _same_record(cause: SameRecord) -> str:
    words = f"the same record as row {cause.first_row}"
    return f"{words}, under another id" if cause.has_id else words


@clause.register
def _odd_entity(facts: OddEntity) -> str:
    return f"{facts.variable} {show(facts.entity)}: {clause(facts.pattern)}"


@clause.register
def _lean(lean: Lean) -> str:
    side = "above" if lean.deviations > 0 else "below"
    if lean.change is None:
        size = f"{abs(lean.deviations):.1f} standard deviations"
    else:
        size = f"{abs(lean.change):.0%}"
    return (
        f"Over {lean.records:,} records, {lean.variable} is on average {size} {side} what is "
        f"expected, beside other entities; {lean.agreeing:,} of them lie {side} it"
    )


@clause.register
def _burst(burst: Burst) -> str:
    day = burst.start.date()
    if burst.hours == 1:
        when = f"in the hour from {burst.start.hour:02}:00 on {day}"
    elif burst.hours == 24:
        when = f"on {day}"
    else:
        when = f"in the {burst.hours // 24} days from {day}"
    pace = "fewer than one" if burst.usual < 1 else f"about {burst.usual:,.0f}"
    return (
        f"{burst.records:,} of its {burst.total:,} records fall {when}, "
        f"where its usual pace would give {pace}"
    )
