"""Tables as text, in which every cell is escaped."""

from collections.abc import Iterable, Sequence

from micad.core.escaping import markdown_text, terminal_text


def markdown_table(header: Sequence[str], *rows: Sequence[str]) -> str:
    """Return a Markdown table whose columns are aligned left."""

    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cells) + " |"

    lines = [line(map(markdown_text, header)), line(":--" for _ in header)]
    lines += [line(map(markdown_text, row)) for row in rows]
    return "\n".join(lines)


def terminal_table(rows: Iterable[Sequence[str]], indent: str = "  ") -> list[str]:
    """Return a line for each row, with the cells padded so that the columns line up."""
    escaped = [[terminal_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*escaped, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in escaped]
