"""The wording of what breaks the user's rules and master lists, and of rejected rows."""

from micad.schemas.facts import BrokenRule, NotInList, RejectedRow
from micad.wording.display import listing, show
from micad.wording.sentences import clause

_LONGEST_CELL = 80  # characters of a rejected cell that are shown


@clause.register
def _broken_rule(facts: BrokenRule) -> str:
    words = f"the rule '{facts.rule}' is broken"
    return words if facts.values is None else f"{words}: {listing(facts.values)}"


@clause.register
def _not_in_list(facts: NotInList) -> str:
    words = f"{facts.variable} is {show(facts.value)}, which is not in its list"
    return f"{words}; the closest there is {show(facts.closest)}" if facts.closest else words


@clause.register
def _rejected_row(facts: RejectedRow) -> str:
    words = f"the row was rejected: {facts.problem or 'it could not be read'}"
    return words if facts.value is None else f"{words} ({facts.value[:_LONGEST_CELL]})"
