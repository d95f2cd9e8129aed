"""The one correction that a reviewer can accept with a key."""

from micad.schemas.cases import Case

_LEAST_CONFIDENCE = 0.5  # an expected value is offered if it is likelier right than wrong


def offered_repair(case: Case) -> tuple[str, str] | None:
    """Return the column to correct and its new value, or None if no finding is sure enough.

    The value is what the strongest such finding expects. Its check must be confident of it, or else
    it must be exact, and part of the case's reason.
    """
    exact_variables = {suspect.name for suspect in case.suspects if suspect.exact}
    for finding in case.findings:
        is_confident = (finding.confidence or 0) >= _LEAST_CONFIDENCE
        is_sure = is_confident or (finding.in_reason and finding.variable in exact_variables)
        if finding.variable and finding.expected is not None and is_sure:
            return finding.variable, finding.expected
    return None
