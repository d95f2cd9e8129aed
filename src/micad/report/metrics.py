"""`metrics.json`: the summary's figures, for programs."""

from typing import Any

from micad.schemas.summary import Summary


def metrics_of(summary: Summary) -> dict[str, Any]:
    """Return plain data, in which whatever is undefined is None."""
    plain = summary.model_dump(mode="json", exclude={"queue"})
    same = (
        "rows",
        "incidents",
        "threshold",
        "variables",
        "rules",
        "drift",
        "sources",
        "cases",
        "findings",
        "held_back",
        "notes",
    )
    metrics = {name: plain[name] for name in same} | {
        "columns": {column.pop("name"): column for column in plain["columns"]},
        "expected_false_alarms": plain["false_alarms"],
        "flags_by_variable": summary.flags,
        "rejected_by_cause": summary.causes,
        "roles": {
            key: plain[key] for key in ("entity", "amount", "date", "reference", "materiality")
        },
        "peer_groups": plain["groups"],
    }
    if labels := plain["labelled"]:
        metrics |= {"detectors": labels.pop("detectors"), "curves": labels.pop("curves")}
        metrics["labels"] = labels
    return metrics
