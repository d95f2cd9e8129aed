"""The sentences and figures that the page, the artifacts and the terminal share."""

import math
import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from micad.schemas.columns import Column
from micad.schemas.feed import Drift
from micad.schemas.summary import Case, Finding, Labelled, Related, Rule, Summary

SAID = {"anomaly": "confirmed", "normal": "dismissed"}
_LEAST_SHIFT = 0.1
_LEAST_NEW = 0.01
_USES = {"id": "Names the record", "label": "The known answer", "left out": "Left out"}
_DETECTORS = {
    "score": "Combined score",
    "micad_score": "Wrong values (MICAD)",
    "peer_score": "Peer groups",
    "lof_score": "LOF",
    "dbscan_score": "DBSCAN",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def figure(value: float | None) -> str:
    """Return three digits, or a large number whole."""
    if value is None:
        return "undefined"
    value = round(value, 12) + 0.0
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def percent(share: float | None) -> str:
    """Return a share that reads as 0% or 100% only if it is that."""
    if share is None:
        return "undefined"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def money(value: float | None) -> str:
    if value is None:
        return ""
    if abs(value) < 0.005:
        return "0"
    return f"{value:+,.{0 if abs(value) >= 100 else 2}f}" if abs(value) < 1e15 else f"{value:+.3g}"


def headline(summary: Summary) -> str:
    flagged = summary.rows.flagged
    found = f"{counted(flagged, 'record')} {'is' if flagged == 1 else 'are'} worth a look"
    if not flagged and summary.queue and not summary.incidents:
        return f"No record is flagged, but {counted(len(summary.queue), 'case')} to decide on"
    if summary.incidents:
        return "The feed needs checking" + f", and {found}" * bool(flagged)
    return found if flagged else "A quiet batch: no record needs a look"


def feed_line(summary: Summary) -> str:
    """Return how the batch fared as a whole."""
    if summary.incidents:
        broken = any(incident.column for incident in summary.incidents)
        # Only values that moved could be somebody's doing.
        moved = any(incident.kind in ("unit", "sign", "flood") for incident in summary.incidents)
        cause = "a fault in the export, or fraud on a large scale" if moved else "a changed export"
        return f"This may be {cause}." + broken * (
            " The records were judged without the columns named here."
        )
    return {
        "checked": "The feed is healthy: no column looks broken.",
        "small": "The batch is too small to check as a whole, so it was judged record by record.",
        "unchecked": "The table was compared with itself. With no earlier data, "
        "the health of the feed was not checked.",
    }[summary.feed]


def false_alarms(summary: Summary) -> str:
    low, high = round(summary.false_alarms.low), round(summary.false_alarms.high)
    if not high:
        return "under 1"
    return f"{low:,} to {high:,}" if low < high else f"up to {high:,}"


def false_alarm_line(summary: Summary) -> str:
    """Return what the number of false alarms rests on."""
    data = "the table has" if summary.own else "the earlier data had"
    return (
        f"False alarms are an estimate: expect the highest figure only if {data} few real faults."
    )


def queue_line(summary: Summary, listed: int) -> str:
    """Return what is left out of a list of the first `listed` cases."""
    more, cleared = summary.cases - listed, summary.rows.cleared
    lines = [f"{counted(more, 'more case')}, with lower scores, in findings.parquet."] * (more > 0)
    lines += [f"{counted(cleared, 'record')} left out, cleared by an earlier verdict."] * (
        cleared > 0
    )
    return " ".join(lines)


def related_name(other: Related) -> str:
    run = re.sub(r"^(\d{4})(\d\d)(\d\d)-\d{6}-\d{6}-(.*)", r"\4, \1-\2-\3", other.run or "")
    where = {"": "", "reference": " of the reference"}.get(run, f" of {run}")
    return f"{other.id or f'row {other.row}'}{where}"


def related_line(other: Related) -> str:
    """Return another record that a finding concerns, with its values."""
    values = ", ".join(f"{name} = {text}" for name, text in other.values.items())
    return f"{related_name(other)}: {values}".removesuffix(": ")


def further_findings(case: Case) -> list[Finding]:
    """Return the findings that say more than the case's reason does, and no cell's twice."""
    told = {each.variable for each in case.findings if each.message[1:] in case.reason} - {None}
    new = [f for f in case.findings if f.related or f.message[1:] not in case.reason]
    return [
        each for each in new if each.related or each.variable not in told or each.check == "rule"
    ]


def clauses(reason: str) -> tuple[str, str]:
    """Return a reason's first clause, which says what is wrong, and the rest."""
    end = re.search(r"[;:] |, (?:which|from|never) |$", reason)
    return (reason[: end.start()], reason[end.start() :]) if end else (reason, "")


def suspect_names(case: Case) -> set[str | None]:
    return {each.name for each in case.suspects} | {each.variable for each in case.findings}


def broken_rules(case: Case, rules: list[Rule]) -> list[tuple[Rule, str]]:
    """Return the exact rules that a suspect value breaks, each with its figures."""
    if not (case.detail and case.detail.broken_rules):
        return []
    values = {each.name: each.text for each in case.detail.record}
    names = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^\s(])(?:{names})(?![^\s^)])")
    return [
        (rule, pattern.sub(lambda name: values[name[0]], rule.text).replace(" = ", " ≠ ", 1))
        for rule in rules
        if rule.text in case.detail.broken_rules
        and {each.name for each in case.suspects} & set(pattern.findall(rule.text))
    ]


def score_terms(case: Case) -> list[tuple[str, str, float]]:
    """Return each term's name, points and signed share of the largest.

    The largest takes up the rounding, so that the figures shown add up.
    """
    tenths = [round(10 * term.points) for term in case.terms]
    largest = max(range(len(tenths)), key=lambda k: abs(case.terms[k].points))
    tenths[largest] += round(10 * round(case.score, 1)) - sum(tenths)
    most = abs(case.terms[largest].points) or 1
    return [
        (term.name, f"{tenth / 10:.1f}", term.points / most)
        for term, tenth in zip(case.terms, tenths, strict=True)
        if tenth or not any(tenths)
    ]


def verdict(given: Any) -> str:
    """Return `confirmed by ann, 2026-03-31` for a stored verdict."""
    by = f" by {given['user']}" if given["user"] else ""
    return f"{SAID[given['verdict']]}{by}, {given['taken'][:10]}"


def moment(taken: str) -> str:
    return f"{datetime.fromisoformat(taken):%Y-%m-%d %H:%M} UTC"


def age(taken: str) -> str:
    hours = (datetime.now(UTC) - datetime.fromisoformat(taken)).total_seconds() // 3600
    return "new" if hours < 1 else f"{hours:.0f} h" if hours < 24 else f"{hours // 24:,.0f} d"


def note_lines(summary: Summary) -> list[str]:
    """Return what was read, the roles, conventions, checks that did not run, and what was held."""
    more = sum(not (case.flagged or case.group) for case in summary.queue)
    filled = (
        f"The review budget has room for {counted(more, 'unflagged record')} like confirmed ones."
    )
    return [
        *([filled] if more else []),
        *reading_lines(summary),
        *dict.fromkeys(summary.notes),
        *(f"{counted(n, 'finding')} held back: {why}." for why, n in summary.held_back.items()),
    ]


def reading_lines(summary: Summary) -> list[str]:
    """Return which sheets or files were read, and what was passed over, where that is news."""
    lines = []
    for source, choices in summary.sources.items():
        sheets = choices.get("sheets") or ([choices["sheet"]] if "sheet" in choices else [])
        read = [f"sheet '{name}'" for name in sheets]
        read += [counted(len(choices["files"]), "file")] if "files" in choices else []
        passed = choices.get("passed_over", [])
        more = f" and {len(passed) - 5:,} more" if len(passed) > 5 else ""
        parts = [f"read {', '.join(read)}"] if read else []
        parts += [f"passed over {', '.join(passed[:5])}{more}"] if passed else []
        if parts:
            lines.append(f"{source.rstrip('/').rpartition('/')[2]}: {'; '.join(parts)}.")
    causes = [f"{count:,} ({cause})" for cause, count in list(summary.causes.items())[:3]]
    return lines + ([f"Rows not scored: {', '.join(causes)}."] if causes else [])


class Quality(NamedTuple):
    """`skill` is the share of a plain guess's error that the other values take away."""

    name: str
    skill: float | None
    text: str


def qualities(variables: dict[str, dict[str, Any]]) -> list[Quality]:
    """Return how well each variable is predicted, best first."""
    found = [_quality(name, each) for name, each in variables.items()]
    return sorted(found, key=lambda each: -(each.skill or 0))


def _quality(name: str, found: dict[str, Any]) -> Quality:
    if found.get("accuracy") is not None:
        right, usual = found["accuracy"], found["baseline_accuracy"]
        skill = max((right - usual) / (1 - usual), 0) if usual < 1 else None
        return Quality(name, skill, f"{percent(right)} right; a plain guess {percent(usual)}")
    if found.get("mae") is None:
        return Quality(name, None, "too few values to tell")
    skill = None if found["nmae"] is None else max(1 - found["nmae"], 0)
    unit = " days" * (found["kind"] == "date")
    return Quality(name, skill, f"off by {figure(found['mae'])}{unit} on average")


def detector_table(labelled: Labelled) -> list[list[str]]:
    """Return the detectors side by side: a header, then a row a measure."""
    found, budget = labelled.detectors.values(), f"{labelled.budget:,}"
    names = [
        _DETECTORS.get(name, name.removesuffix("_score").replace("_", " ").capitalize())
        for name in labelled.detectors
    ]
    outcomes = {"Caught": (0, 0), "Missed": (0, 1), "False alarms": (1, 0), "Passed": (1, 1)}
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
    return [
        ["Measure", *names],
        *([n, *(f"{d['confusion'][i][j]:,}" for d in found)] for n, (i, j) in outcomes.items()),
        *([name, *(shown(each[key]) for each in found)] for name, key, shown in measures),
    ]


def _threshold(value: float | None) -> str:
    return "flag nothing" if value is None else figure(value)


def labels_line(labelled: Labelled) -> str:
    drawn = f", drawn at random from {labelled.records:,}" * (labelled.measured < labelled.records)
    return (
        f"Measured on {counted(labelled.measured, 'record')} with a label or a verdict{drawn}; "
        f"anomalies among them: {labelled.anomalies:,}. Other records are left out."
    )


def training_line(published: dict[str, Any], rows: dict[str, int]) -> str:
    """Return how a run that made a model ended."""
    kept = "is now current" if published["current"] else "is stored, and the current one stays"
    fitted = counted(rows["read"] - rows["rejected"], "record")
    return f"Model {published['version']} {kept}. It was fitted on {fitted}."


def shifts(summary: Summary) -> list[tuple[Drift, str]]:
    """Return the variables that moved by more than chance explains, each with its change."""
    if summary.feed != "checked":
        return []
    noise = 2 * math.sqrt(1 / summary.rows.scored + 1 / summary.reference_records)
    least, found = max(_LEAST_SHIFT, noise), []
    for each in sorted(summary.drift, key=lambda each: -each.distance):
        moved, changes = each.distance >= least and not each.moves_on, []
        if moved and each.median_now is not None and each.median_now != each.median_before:
            changes.append(f"median {figure(each.median_before)} to {figure(each.median_now)}")
        if abs(each.blank_now - each.blank_before) >= least:
            changes.append(f"blanks {percent(each.blank_before)} to {percent(each.blank_now)}")
        if each.new_share >= _LEAST_NEW and not each.moves_on:
            new = counted(each.new_categories, "new value")
            changes.append(f"{new} ({percent(each.new_share)})")
        if moved or changes:
            found.append((each, "; ".join(changes) or "another mix of values"))
    return found


def column_uses(columns: list[Column]) -> list[tuple[str, list[str]]]:
    """Return each way in which columns were read, with their names. The checked ones come first."""
    uses: dict[str, list[str]] = {}
    for column in sorted(columns, key=lambda each: each.role != "variable"):
        use = _USES.get(column.role, f"Checked as a {column.kind}")
        notes = [column.note if column.role != "id" else ""]
        notes += [
            "decimal comma" if column.decimal == "," else "",
            "day first" if column.day_first else "",
        ]
        use = f"{use}: {', '.join(filter(None, notes))}".removesuffix(": ")
        uses.setdefault(use, []).append(column.name)
    return list(uses.items())
