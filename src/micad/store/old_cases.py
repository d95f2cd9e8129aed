"""Completing the cases that formats 1 and 2 stored, which lack some fields.

Those formats kept only sentences, so here alone the fields are worked out from the wording. The
words below are the ones that were stored: never change them.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from micad.schemas.cases import LEVEL_NAMES, LevelName
from micad.store.files import FORMAT_VERSION

if TYPE_CHECKING:  # `micad explain` reads a summary without loading pandas
    import pandas as pd

_STARTS_OF_ESTIMATES = ("about ", "a ", "another ")
# Those formats had no levels. The cases of any other check are `unusual`.
_LEVELS_OF_CHECKS: dict[str, LevelName] = {
    **dict.fromkeys(("rule", "type", "period"), "wrong"),
    **dict.fromkeys(("duplicate", "split", "swap", "spelling", "learnt"), "likely"),
}


def level_of_check(check: str | None) -> LevelName:
    """Return the level of an old case, from its leading check."""
    return _LEVELS_OF_CHECKS.get(check or "", "unusual")


def upgraded_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a `summary.json` of any format in the current one."""
    if "format_version" in summary:
        return summary
    for case in summary["queue"]:
        _complete_case(case, summary["rules"])
    listed = [case.setdefault("level", "unusual") for case in summary["queue"]]
    levels = {level: listed.count(level) for level in LEVEL_NAMES}
    levels["unusual"] += max(summary.get("cases", 0) - len(listed), 0)  # their checks are not here
    return {**summary, "format_version": FORMAT_VERSION, "levels": levels}


def upgraded_details(details: str, about: str | None) -> str:
    """Return the JSON of a case in a database of format 2, completed. `about` is its run's JSON."""
    case = json.loads(details)
    _complete_case(case, json.loads(about)["rules"] if about else [])
    return json.dumps(case, ensure_ascii=False, separators=(",", ":"))


def read_queue(run_folder: Path) -> "pd.DataFrame":
    """Return all the cases of a run of any format, with the columns of `ranking.queue.queue_of`."""
    import pandas as pd

    from micad.schemas.facts import ReadyMade, cause_id
    from micad.schemas.findings import read_findings

    path = run_folder / "work/cases.parquet"
    if not path.exists():  # in format 1, each flagged record is a case
        scores = pd.read_parquet(run_folder / "scores.parquet", columns=["row", "score", "flagged"])
        flagged = scores[scores["flagged"]].sort_values("score", ascending=False)
        rows = [[row] for row in flagged["row"]]
        return flagged.assign(rows=rows, cause=None, group=None, at_stake=None, level="unusual")
    queue = pd.read_parquet(path)
    if "cause" not in queue:  # `read_findings` gives the run's findings the same causes
        queue["cause"] = queue["group"].map(lambda text: cause_id(ReadyMade(text)), "ignore")
    if "level" not in queue:
        findings = read_findings(run_folder / "findings.parquet")
        findings = findings.sort_values("points", ascending=False, kind="stable")
        leading = findings.drop_duplicates(["row", "cause"])[["row", "cause", "check"]]
        checks = queue.astype({"cause": "str"}).merge(leading, "left", ["row", "cause"])["check"]
        queue["level"] = checks.map(level_of_check).to_numpy()
    return queue


def _complete_case(case: dict[str, Any], rules: list[dict[str, Any]]) -> None:
    """Add the fields that an old case lacks, in place. `rules` are the exact rules of its run."""
    reason, suspects = case["reason"], case.get("suspects", [])
    case["reason_states_cause"] = bool(case.get("group")) and case["group"] in reason
    findings = case.get("findings", [])
    if findings or case["flagged"]:  # a random record has neither
        of_cause = [finding for finding in findings if finding["group"] == case.get("group")]
        checks = [finding["check"] for finding in of_cause or findings]
        case.setdefault("level", level_of_check(next(iter(checks), None)))
    for finding in findings:
        # Within a reason, a message may begin with a small letter.
        finding["in_reason"] = finding["message"][1:] in reason
    for suspect in suspects:
        suspect["exact"] = not suspect.get("expected", "").startswith(_STARTS_OF_ESTIMATES)
    if detail := case.get("detail"):
        broken = detail.pop("broken_rules", [])
        detail["violated_rules"] = [
            rule
            for rule in rules
            if rule["text"] in broken and any(_names(rule["text"], s["name"]) for s in suspects)
        ]


def _names(formula: str, variable: str) -> bool:
    """Return True if the variable's name stands in the formula as a whole word."""
    starts, ends = (" ", "("), (" ", "^", ")")
    return any(f"{start}{variable}{end}" in f" {formula} " for start in starts for end in ends)
