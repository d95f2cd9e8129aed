"""The wording of findings on categories, codes, short text and blanks."""

from micad.schemas.facts import (
    BrokenDependency,
    Garbled,
    LostZeros,
    Misspelt,
    MixedStyles,
    NoValue,
    OddUnit,
    StandIn,
    StrayText,
    Swapped,
    WrongCheckDigit,
    WrongShape,
)
from micad.wording.display import listing, show
from micad.wording.sentences import clause

_MISSPELLINGS = {
    "slip": "looks like a slip from",
    "variant": "is another spelling of",
    "cut": "looks cut short from",
    "mangled": "looks like a mistyped",
}


@clause.register
def _stray_text(facts: StrayText) -> str:
    return f"{facts.variable} is '{show(facts.text)}', which is not a {facts.column_kind}"


@clause.register
def _stand_in(facts: StandIn) -> str:
    return f"{facts.variable} is {facts.value:.0f}, which may be a stand-in for a missing value"


@clause.register
def _no_value(facts: NoValue) -> str:
    content = "blank" if facts.word is None else f"'{show(facts.word)}'"
    return f"{facts.variable} is {content}, where other records have a value"


@clause.register
def _misspelt(facts: Misspelt) -> str:
    how = _MISSPELLINGS[facts.how]
    return f"{facts.variable} is {show(facts.value)}, which {how} {show(facts.source)}"


@clause.register
def _lost_zeros(facts: LostZeros) -> str:
    return f"{facts.variable} is {show(facts.value)}, which has lost its leading zeros"


@clause.register
def _wrong_shape(facts: WrongShape) -> str:
    fault = f"does not have the usual form {facts.usual}"
    return f"{facts.variable} is {show(facts.value)}, which {fault}"


@clause.register
def _wrong_check_digit(facts: WrongCheckDigit) -> str:
    fault = f"fails the {facts.scheme} check digit that the others pass"
    return f"{facts.variable} is {show(facts.value)}, which {fault}"


@clause.register
def _garbled(facts: Garbled) -> str:
    return f"{facts.variable} is {show(facts.value)}, which holds garbled characters"


@clause.register
def _odd_unit(facts: OddUnit) -> str:
    usually = f"is written with '{show(facts.usual)}'" if facts.usual else "has no unit"
    return f"{facts.variable} is {show(facts.value)}, which {usually} elsewhere"


@clause.register
def _mixed_styles(cause: MixedStyles) -> str:
    return f"{cause.variable} is written in several ways"


@clause.register
def _broken_dependency(facts: BrokenDependency) -> str:
    name = facts.variable
    return (
        f"{name} is {show(facts.value, name)}; expected {show(facts.expected, name)}, "
        f"as in {facts.agreeing:,} of the {facts.records:,} records with {listing(facts.key)}"
    )


@clause.register
def _swapped(facts: Swapped) -> str:
    one, other = facts.variable, facts.other_variable
    return (
        f"{one} is {show(facts.value, one)} and {other} is {show(facts.other_value, other)}; "
        "they look swapped"
    )
