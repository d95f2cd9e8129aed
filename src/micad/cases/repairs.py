"""The one correction that a reviewer can accept with a key."""

from micad.schemas.summary import Case

_LIKELY = 0.5  # the confidence from which a check's expected value is offered
_ESTIMATES = ("about ", "a ", "another ")


def offered_repair(case: Case) -> tuple[str, str] | None:
    """Return the column to correct and its value. That must be exact, or its check vouch for it."""
    exact = {value.name for value in case.suspects if not value.expected.startswith(_ESTIMATES)}
    for finding in case.findings:
        is_known = (finding.confidence or 0) >= _LIKELY or finding.variable in exact
        if finding.variable and finding.expected is not None and is_known:
            return finding.variable, finding.expected
    return None
