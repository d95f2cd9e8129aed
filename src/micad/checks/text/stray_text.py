"""Text in a column of numbers or dates."""

import re
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import (
    STRONG,
    Batch,
    Check,
    Level,
    Outcome,
    Reference,
    findings,
    joined,
    written,
)
from micad.checks.text.columns import PERVASIVE
from micad.checks.text.missing import WORDS_FOR_NO_VALUE
from micad.core.plain import stored
from micad.reading import stray_cells
from micad.schemas.facts import HabitualText, StrayText

_EVIDENCE = STRONG + 6  # an unreadable cell is nearly always a fault, though no rule says so
# A note is a convention if this share of the reference has it, and so many records. These are the
# bounds that refunds and nominal prices have.
_MIN_NOTE_SHARE = 0.01
_MIN_NOTE_RECORDS = 8
_WORD = r"[^\W\d_]{2,}"
# The outline of a note, which is no attempt to write a value as `about 9` and `9o9` are.
_NOTE = re.compile(
    r"\D*[^\W\d_]\D*"  # letters alone: invoiced separately, N
    rf"|{_WORD}\W+{_WORD}.*"  # words that lead to a number: see note 9
    r"|9 ?\+|[<>≤≥]=? ?9"  # the open end of a scale: 90+
)


@stored
class Type(Check):
    """Finds the cells that could not be read as their column's numbers or dates.

    Attributes:
        habits: For each such column, the outlines of the texts that fill much of it, and of the
            notes that recur in it.
    """

    name = "type"

    habits: dict[str, list[str]]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Learn which stray texts are habits of their column."""
        table = reference.recipe.reference
        habits = {
            column.name: _habits(table, column.name)
            for column in reference.recipe.columns
            if column.role == "variable" and column.kind in ("number", "date")
        }
        return cls(habits)

    def run(self, batch: Batch) -> Outcome:
        """Return a finding for each stray text but the column's standard notes.

        Texts that fill much of a column are one case, and flag no record.
        """
        kinds = {column.name: column.kind for column in batch.recipe.columns}
        tables = [self._stray_texts(batch.records, name, kinds[name]) for name in self.habits]
        return Outcome(joined(tables))

    def _stray_texts(self, records: pd.DataFrame, name: str, kind: str) -> pd.DataFrame:
        """Return the findings on one column, of the `kind` number or date."""
        rows = np.flatnonzero(stray_cells(records, name))
        if not len(rows):
            return findings()
        habits = self.habits[name]
        texts = written(records, name, rows)
        outlines = _outlines(texts)
        standard_notes = [habit for habit in habits if _is_note(habit)]
        is_fault = ~outlines.isin(standard_notes).to_numpy()
        is_habit = outlines.isin(habits).to_numpy()[is_fault]
        faults = texts[is_fault].tolist()
        facts = {text: StrayText(name, text, kind) for text in set(faults)}
        cause = HabitualText(name, kind)
        return findings(
            self.name,
            rows[is_fault],
            _EVIDENCE,
            level=Level.WRONG,
            variable=name,
            facts=[facts[text] for text in faults],
            cause_facts=[cause if habitual else None for habitual in is_habit],
            weight=np.where(is_habit, 0.0, 1.0),
        )


def _habits(table: pd.DataFrame, name: str) -> list[str]:
    """Return the outlines of a column's recurring notes, and of texts that fill much of it."""
    is_stray = stray_cells(table, name)
    if not is_stray.any():
        return []
    min_notes = max(_MIN_NOTE_SHARE * len(table), _MIN_NOTE_RECORDS)
    counts = _outlines(written(table, name, is_stray)).value_counts()
    return [
        outline
        for outline, count in counts.items()
        if count > PERVASIVE * len(table) or (count >= min_notes and _is_note(outline))
    ]


def _is_note(outline: str) -> bool:
    """Return True if an outline is that of a remark or a word for "no value"."""
    return bool(_NOTE.fullmatch(outline) or WORDS_FOR_NO_VALUE.fullmatch(outline))


def _outlines(texts: pd.Series) -> pd.Series:
    """Return texts in lower case and with 9 for any number: `About 1,200` gives `about 9`."""
    return texts.str.lower().str.replace(r"[.,]?\d[\d.,]*", "9", regex=True)
