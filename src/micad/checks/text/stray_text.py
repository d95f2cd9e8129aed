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
    Roles,
    findings,
    joined,
    written,
)
from micad.checks.text.missing import WORDS_FOR_NO_VALUE
from micad.core.plain import stored
from micad.data.amount_roles import is_money
from micad.reading import stray_cells
from micad.schemas.facts import StrayText

_EVIDENCE = STRONG + 6  # an unreadable cell is nearly always a fault, though no rule says so
# A note is a convention if this share of the reference has it, and so many records. These are the
# bounds that refunds and nominal prices have.
_MIN_NOTE_SHARE = 0.01
_MIN_NOTE_RECORDS = 8
_MIN_PHRASE_RECORDS = 3  # from which several words are what some program writes, and no slip
_MIXED = 0.1  # the share of text from which any column may hold more than it was taken for
_MOST_DIGITS = 18  # of any attempt at a number or a date; more are a list or a code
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
        notes: For each such column, the outlines of its standard notes, which are no findings.
        phrases: The same of rarer remarks in several words that recur, which are merely unusual.
        mixed: The columns with so much other text that it may be meant, as codes are.
    """

    name = "type"

    notes: dict[str, list[str]]
    phrases: dict[str, list[str]]
    mixed: list[str]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Learn which stray texts recur in each column."""
        table = reference.recipe.reference
        usual_count = max(_MIN_NOTE_SHARE * len(table), _MIN_NOTE_RECORDS)
        notes, phrases, mixed = {}, {}, []
        for column in reference.recipe.columns:
            if column.role != "variable" or column.kind not in ("number", "date"):
                continue
            name = column.name
            counts = _count_outlines(table, name)
            remarks = {outline: count for outline, count in counts.items() if _is_note(outline)}
            notes[name] = [outline for outline, count in remarks.items() if count >= usual_count]
            phrases[name] = [
                outline
                for outline, count in remarks.items()
                if count >= _MIN_PHRASE_RECORDS and " " in outline
            ]
            others = sum(count for outline, count in counts.items() if outline not in notes[name])
            may_be_codes = _may_be_codes(table[name], reference.roles)
            if others >= (usual_count if may_be_codes else max(usual_count, _MIXED * len(table))):
                mixed.append(name)
        return cls(notes, phrases, mixed)

    def run(self, batch: Batch) -> Outcome:
        """Return a finding for each stray text but the column's standard notes."""
        kinds = {column.name: column.kind for column in batch.recipe.columns}
        tables = [self._stray_texts(batch.records, name, kinds[name]) for name in self.notes]
        return Outcome(joined(tables))

    def _stray_texts(self, records: pd.DataFrame, name: str, kind: str) -> pd.DataFrame:
        """Return the findings on one column, of the `kind` number or date."""
        rows = np.flatnonzero(stray_cells(records, name))
        if not len(rows):
            return findings()
        texts = written(records, name, rows)
        outlines = _outlines(texts)
        is_fault = ~outlines.isin(self.notes[name]).to_numpy()
        may_be_meant = outlines[is_fault].isin(self.phrases[name]) | (name in self.mixed)
        may_be_meant |= texts[is_fault].str.count(r"\d") > _MOST_DIGITS
        faults = texts[is_fault].tolist()
        facts = {text: StrayText(name, text, kind) for text in set(faults)}
        return findings(
            self.name,
            rows[is_fault],
            _EVIDENCE,
            level=np.where(may_be_meant, Level.UNUSUAL.value, Level.WRONG.value).tolist(),
            variable=name,
            facts=[facts[text] for text in faults],
        )


def _count_outlines(table: pd.DataFrame, name: str) -> dict[str, int]:
    """Return how many of a column's stray texts have each outline."""
    is_stray = stray_cells(table, name)
    if not is_stray.any():
        return {}
    return _outlines(written(table, name, is_stray)).value_counts().to_dict()


def _may_be_codes(values: pd.Series, roles: Roles) -> bool:
    """Return True for a column of whole numbers that are not known to be money or quantities."""
    name = str(values.name)
    if values.dtype.kind == "M" or is_money(name) or name in (roles.amount, roles.quantity):
        return False
    return bool((values.dropna() % 1 == 0).all())


def _is_note(outline: str) -> bool:
    """Return True if an outline is that of a remark or a word for "no value"."""
    return bool(_NOTE.fullmatch(outline) or WORDS_FOR_NO_VALUE.fullmatch(outline))


def _outlines(texts: pd.Series) -> pd.Series:
    """Return texts in lower case and with 9 for any number: `About 1,200` gives `about 9`."""
    return texts.str.lower().str.replace(r"[.,]?\d[\d.,]*", "9", regex=True)
