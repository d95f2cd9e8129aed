"""`metrics.json`: the summary's figures, for programs."""

from typing import Any

from micad.schemas.summary import ROLES, Summary

_UNDER_THE_SAME_NAME = (
    *("rows", "incidents", "threshold", "variables", "rules", "drift"),
    *("sources", "cases", "levels", "findings", "held_back", "notes", "tables"),
)


def metrics_of(summary: Summary) -> dict[str, Any]:
    """Return the content of `metrics.json` as plain data. Whatever is undefined is None."""
    fields = summary.model_dump(mode="json", exclude={"queue"})
    metrics = {name: fields[name] for name in _UNDER_THE_SAME_NAME}
    metrics["columns"] = {column.pop("name"): column for column in fields["columns"]}
    metrics["expected_false_alarms"] = fields["false_alarms"]
    metrics["flags_by_variable"] = summary.flags
    metrics["rejected_by_cause"] = summary.causes
    metrics["roles"] = summary.roles | {role: fields[role] for role in ROLES}
    metrics["peer_groups"] = fields["groups"]
    if labelled := fields["labelled"]:
        metrics["detectors"] = labelled.pop("detectors")
        metrics["curves"] = labelled.pop("curves")
        metrics["labels"] = labelled
    return metrics
