"""Lists that were printed to a file, with borders around the rows and a title on each page."""

import re

_BAR = "[|│║]"
_RULE = r"[-=+:|\u2500-\u257f ]*[-=─═]{3}[-=+:|\u2500-\u257f ]*"
_BORDERED_ROW = rf" *{_BAR}.*{_BAR} *"
_LINES_TO_LOOK_AT = 200
_CHARACTERS_TO_LOOK_AT = 200_000
_MAX_RULE_CHARACTERS = 2_000  # no printed line is longer, and the pattern is slow on one that is


def is_printed_list(text: str) -> bool:
    """Return True if a file's first lines have a rule, and most others a bar at each end."""
    head = text[:_CHARACTERS_TO_LOOK_AT].split("\n")[:_LINES_TO_LOOK_AT]
    lines = [line for line in head if line.strip()]
    others = [line for line in lines if not _is_rule(line)]
    bordered_count = sum(re.fullmatch(_BORDERED_ROW, line) is not None for line in others)
    return len(others) < len(lines) and 2 * bordered_count > len(others)


def without_borders(text: bytes) -> bytes:
    """Return whole lines of a printed list as text that is separated by bars.

    Rules and titles become empty lines, so that every row keeps its line number.
    """
    return "\n".join(map(_as_delimited, text.decode().split("\n"))).encode()


def _is_rule(line: str) -> bool:
    """Return True for a line that is drawn across the page, such as `+----+----+`."""
    return len(line) <= _MAX_RULE_CHARACTERS and re.fullmatch(_RULE, line) is not None


def _as_delimited(line: str) -> str:
    """Return a row's cells, trimmed and quoted where need be, or empty text for any other line."""
    cells = [cell.strip() for cell in re.split(_BAR, line)]
    if len(cells) == 1 or _is_rule(line):
        return ""
    if not cells[0] and not cells[-1]:
        cells = cells[1:-1]
    return "|".join('"' + cell.replace('"', '""') + '"' if '"' in cell else cell for cell in cells)
