"""The tables on a batch's variables and detectors, in words."""

import math
from typing import Any, NamedTuple

from micad.report.words.figures import amount, counted, figure, percent
from micad.schemas.columns import Column
from micad.schemas.feed import Drift
from micad.schemas.summary import Labelled, Summary

# Smaller changes than these are not worth a reader's time, even where they are no chance.
_LEAST_SHIFT = 0.1
_LEAST_NEW_SHARE = 0.01
_STANDARD_ERRORS = 2  # by which a shift must exceed chance

_USES_BY_ROLE = {"id": "Names the record", "label": "The known answer", "left out": "Left out"}
_DETECTOR_NAMES = {
    "score": "Combined score",
    "micad_score": "Wrong values (MICAD)",
    "peer_score": "Peer groups",
    "lof_score": "LOF",
    "dbscan_score": "DBSCAN",
}
# The row and the column of each outcome in a confusion matrix.
_OUTCOMES = {"Caught": (0, 0), "Missed": (0, 1), "False alarms": (1, 0), "Passed": (1, 1)}


class Predictability(NamedTuple):
    """How well one variable is predicted.

    Attributes:
        skill: The share of a plain guess's error that the other values take away, if defined.
        text: The error or the accuracy, in words.
    """

    name: str
    skill: float | None
    text: str


class Shift(NamedTuple):
    """A variable that moved since the fit, with a distance from 0 to 1 and the change in words."""

    name: str
    distance: float
    change: str


class ColumnUse(NamedTuple):
    """One way in which columns were read, in words, and the names of those columns."""

    use: str
    columns: list[str]


def qualities(variables: dict[str, dict[str, Any]]) -> list[Predictability]:
    """Return how well each variable is predicted, best first."""
    rows = [_predictability(name, measures) for name, measures in variables.items()]
    return sorted(rows, key=lambda row: -(row.skill or 0))


def detector_table(labelled: Labelled) -> list[list[str]]:
    """Return the detectors side by side: a header, and then a row for each measure."""
    detectors, budget = labelled.detectors.values(), f"{labelled.budget:,}"
    measures = [
        ("AUROC (0.5 is chance)", "auroc", figure),
        ("Average precision", "ap", figure),
        ("Precision", "precision", percent),
        ("Recall", "recall", percent),
        ("F-beta", "f_beta", figure),
        ("Accuracy", "accuracy", percent),
        ("Error rate", "error_rate", percent),
        (f"Precision in the top {budget}", "precision_at_budget", percent),
        (f"Recall in the top {budget}", "recall_at_budget", percent),
        ("Utility", "utility", figure),
        ("Utility, normalised", "normalised_utility", figure),
        ("Best utility", "best_utility", figure),
        ("Threshold for the best utility", "best_threshold", _threshold),
    ]
    table = [["Measure", *map(_detector_name, labelled.detectors)]]
    for title, (row, column) in _OUTCOMES.items():
        table.append(
            [title, *(f"{detector['confusion'][row][column]:,}" for detector in detectors)]
        )
    for title, key, as_text in measures:
        table.append([title, *(as_text(detector[key]) for detector in detectors)])
    return table


def labels_line(labelled: Labelled) -> str:
    """Return on which records the detectors were measured."""
    records = f"{counted(labelled.measured, 'record')} with a label or a verdict"
    if labelled.measured < labelled.records:
        records += f", drawn at random from {labelled.records:,}"
    return (
        f"Measured on {records}; "
        f"anomalies among them: {labelled.anomalies:,}. Other records are left out."
    )


def shifts(summary: Summary) -> list[Shift]:
    """Return the variables that moved by more than chance explains, the farthest first."""
    if summary.feed != "checked":
        return []
    standard_error = math.sqrt(1 / summary.rows.scored + 1 / summary.reference_records)
    least = max(_LEAST_SHIFT, _STANDARD_ERRORS * standard_error)
    moved = []
    for drift in sorted(summary.drift, key=lambda drift: -drift.distance):
        if change := _change(drift, least, is_money=drift.name == summary.amount):
            moved.append(Shift(drift.name, drift.distance, change))
    return moved


def column_uses(columns: list[Column]) -> list[ColumnUse]:
    """Return each way in which columns were read. Those that were checked come first."""
    names_by_use: dict[str, list[str]] = {}
    for column in sorted(columns, key=lambda column: column.role != "variable"):
        names_by_use.setdefault(_use_of(column), []).append(column.name)
    return [ColumnUse(use, names) for use, names in names_by_use.items()]


def _predictability(name: str, measures: dict[str, Any]) -> Predictability:
    """Return one variable's row, from a category's accuracy or from a number's mean error."""
    if measures.get("accuracy") is not None:
        accuracy, baseline = measures["accuracy"], measures["baseline_accuracy"]
        skill = max((accuracy - baseline) / (1 - baseline), 0) if baseline < 1 else None
        text = f"{percent(accuracy)} right; a plain guess {percent(baseline)}"
        return Predictability(name, skill, text)
    if measures.get("mae") is None:
        return Predictability(name, None, "too few values to tell")
    skill = None if measures["nmae"] is None else max(1 - measures["nmae"], 0)
    unit = " days" if measures["kind"] == "date" else ""
    return Predictability(name, skill, f"off by {figure(measures['mae'])}{unit} on average")


def _detector_name(column: str) -> str:
    """Return the title of the detector whose scores are in this column."""
    return _DETECTOR_NAMES.get(column, column.removesuffix("_score").replace("_", " ").capitalize())


def _threshold(value: float | None) -> str:
    """Return a threshold as text. None is one that no score reaches."""
    return "flag nothing" if value is None else figure(value)


def _change(drift: Drift, least: float, *, is_money: bool) -> str:
    """Return how a variable changed, in words; nothing if it moved by less than `least`."""
    has_moved = drift.distance >= least and not drift.moves_on
    changes = []
    before, now = drift.median_before, drift.median_now
    if has_moved and now is not None and now != before:
        if is_money and before is not None:
            changes.append(f"median {amount(before)} to {amount(now)}")
        else:
            changes.append(f"median {figure(before)} to {figure(now)}")
    if abs(drift.blank_now - drift.blank_before) >= least:
        changes.append(f"blanks {percent(drift.blank_before)} to {percent(drift.blank_now)}")
    if drift.new_share >= _LEAST_NEW_SHARE and not drift.moves_on:
        changes.append(f"{counted(drift.new_categories, 'new value')} ({percent(drift.new_share)})")
    if has_moved and not changes:
        return "another mix of values"
    return "; ".join(changes)


def _use_of(column: Column) -> str:
    """Return how a column was read, such as `Checked as a number: decimal comma`."""
    use = _USES_BY_ROLE.get(column.role, f"Checked as a {column.kind}")
    notes = []
    if column.note and column.role != "id":
        notes.append(column.note)
    if column.decimal == ",":
        notes.append("decimal comma")
    if column.day_first:
        notes.append("day first")
    return f"{use}: {', '.join(notes)}" if notes else use
