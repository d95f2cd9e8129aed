"""`metrics.json`: the summary's figures, for programs."""

from typing import Any

from micad.schemas.summary import ROLES, Summary

_SAME = "rows incidents threshold variables rules drift sources cases findings held_back notes"


def metrics_of(summary: Summary) -> dict[str, Any]:
    """Return plain data, in which whatever is undefined is None."""
    plain = summary.model_dump(mode="json", exclude={"queue"})
    metrics = {name: plain[name] for name in _SAME.split()} | {
        "columns": {column.pop("name"): column for column in plain["columns"]},
        "expected_false_alarms": plain["false_alarms"],
        "flags_by_variable": summary.flags,
        "rejected_by_cause": summary.causes,
        "roles": {key: plain[key] for key in ROLES},
        "peer_groups": plain["groups"],
    }
    if labels := plain["labelled"]:
        metrics |= {name: labels.pop(name) for name in ("detectors", "curves")} | {"labels": labels}
    return metrics
