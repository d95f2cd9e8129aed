"""The cases' levels, in words."""

from collections.abc import Mapping
from sqlite3 import Row

from micad.report.words.figures import counted
from micad.schemas.cases import LevelName
from micad.store.levels import Move

LEVEL_MEANINGS: dict[LevelName, str] = {
    "wrong": "the table contradicts itself",
    "likely": "no ordinary explanation was found",
    "unusual": "large or rare, and mostly in order",
}


def levels_line(counts: Mapping[LevelName, int]) -> str:
    """Return the cases by level: `5 cases to check (2 wrong, 3 likely), and 9 only unusual`."""
    to_check, unusual = counts["wrong"] + counts["likely"], counts["unusual"]
    if not to_check:
        verb = "is" if unusual == 1 else "are"
        rest = f"; {counted(unusual, 'case')} {verb} only unusual" if unusual else ""
        return f"No record looks wrong{rest}"
    parts = f"{counts['wrong']:,} wrong, {counts['likely']:,} likely"
    line = f"{counted(to_check, 'case')} to check ({parts})"
    return f"{line}, and {unusual:,} only unusual" if unusual else line


def level_counts(counts: Mapping[LevelName, int]) -> str:
    """Return how some cases divide into levels: `2 wrong, 3 likely, 9 only unusual`."""
    parts = [f"{counts[level]:,} {level}" for level in ("wrong", "likely") if counts[level]]
    if counts["unusual"]:
        parts = parts or ["none wrong or likely"]
        parts.append(f"{counts['unusual']:,} only unusual")
    return ", ".join(parts)


def move_line(case: Row, move: Move) -> str:
    """Return why a row of `cases` stands higher or lower than its run put it."""
    direction = "up" if move.is_up else "down"
    if case["level"] == case["raised_level"]:
        moved = f"Moved {direction} among the {case['level']} cases"
    else:
        moved = f"Moved {direction} from {case['raised_level']} to {case['level']}"
    kind = f"the {case['kind']} check" + (f" on {case['variable']}" if case["variable"] else "")
    count, verdict = (move.confirmed, "confirmed") if move.is_up else (move.dismissed, "dismissed")
    decided = counted(move.confirmed + move.dismissed, "decided case")
    return f"{moved}: of {decided} of its kind ({kind}), {count:,} were {verdict}."
