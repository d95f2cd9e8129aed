"""Tables as text, in which every cell is escaped."""

from collections.abc import Iterable, Sequence

from micad.core.escaping import markdown_text, terminal_text


def markdown_table(header: Sequence[str], *rows: Sequence[str]) -> str:
    lines = ["| " + " | ".join(map(markdown_text, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + " :-- |" * len(header), *lines[1:]])


def terminal_table(rows: Iterable[Sequence[str]], indent: str = "  ") -> list[str]:
    cells = [[terminal_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
