"""A ledger's lines gathered into documents, and findings on all the lines of one."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import Subject, findings
from micad.checks.money.book import (
    AMOUNT,
    DOCUMENT,
    REFERENCE,
    REST,
    Book,
    codes_of,
    party_name,
    sizes_of,
)
from micad.core.encoding import scramble
from micad.data.documents import number_column
from micad.schemas.facts import Document, Facts

# Further columns of `Documents.totals`.
CODE = "code"  # the document's
LEADING_LINE = "leading line"  # its place among the lines
LINES = "lines"  # how many it has
LARGEST_LINE = "largest line"  # in cents
AMOUNTS = "amounts"  # a hash of its lines' amounts, in any order
DISTINCT_AMOUNTS = "distinct amounts"  # how many different ones they are


class Documents:
    """The documents of a book: lines with one party, day, currency and number.

    Lines that hold each of their contents twice or more are so many copies of one document.

    Args:
        by_invoice: True to part a document that holds several invoice numbers, as a cheque may.

    Attributes:
        book: The lines.
        code: Each line's document, from 0.
        size: How many lines each line's document has.
    """

    def __init__(self, book: Book, by_invoice: bool = False) -> None:
        self.book = book
        self.code = self._by_number()
        if by_invoice:
            self.code = codes_of(self.code, pd.factorize(book.table[REFERENCE])[0])
        if self.code.max() + 1 < len(book):
            self.code = codes_of(self.code, self._copy_numbers())
        self.size = sizes_of(self.code)

    @cached_property
    def totals(self) -> Book:
        """A book with a record for each document: its leading line, with the total as its amount.

        That line is the largest of those in the batch. REST is a hash of all the lines.
        """
        return self.totals_of(np.ones(len(self.book), bool))

    @cached_property
    def totals_of_parties_with_lines(self) -> Book:
        """The `totals` of only those parties that have a document of several lines."""
        return self.totals_of(sizes_of(self.book.party, self.size > 1) > 0)

    def totals_of(self, chosen: np.ndarray) -> Book:
        """Return the `totals` of the documents whose lines are `chosen` (a mask)."""
        book, code = self.book, self.code
        order = self._in_order[chosen[self._in_order]]
        leaders = np.sort(order[np.diff(code[order], prepend=-1) != 0])
        codes = code[leaders]

        total = np.bincount(code, book.cents)
        if book.roles.record == "journal line":  # the size of a balanced entry is that of one side
            total = np.where(total == 0, np.bincount(code, np.maximum(book.cents, 0)), total)
        contents, amounts = np.zeros((2, len(total)), np.uint64)
        np.add.at(contents, code, self._contents)
        np.add.at(amounts, code, scramble(book.cents.astype(np.uint64)))
        distinct = np.bincount(code, 1 / sizes_of(codes_of(code, book.cents))).round()
        columns = {
            AMOUNT: total[codes] / 100,
            REST: contents[codes],
            CODE: codes,
            LEADING_LINE: leaders,
            AMOUNTS: amounts[codes],
            DISTINCT_AMOUNTS: distinct[codes],
            LINES: self.size[leaders],
            LARGEST_LINE: book.cents[leaders],
        }
        table, is_new = book.table.take(leaders).assign(**columns), book.new[leaders]
        return Book(book.roles, table[is_new], table[~is_new])

    def named(self, total: dict[str, Any]) -> Document:
        """Return how the document is shown, given its record of `totals`."""
        roles = self.book.roles
        number = total[DOCUMENT if roles.document else REFERENCE]
        variable = str(number_column(roles))
        return Document(variable, "blank" if pd.isna(number) else number, party_name(total))

    def findings(
        self, check: str, code: int, evidence: float, facts: Facts, stake: float, **fields: Any
    ) -> pd.DataFrame:
        """Return one finding about a document on each of its lines in the batch.

        The leading line carries all that is at `stake`, so that the case ranks by the whole. Of a
        trifle, which is held back, the other lines get no finding.
        """
        book, order = self.book, self._in_order
        start, end = self._codes_in_order.searchsorted([code, code + 1])
        lines = order[start:end][book.new[order[start:end]]]
        if abs(stake) < book.roles.materiality:
            lines = lines[:1]
        stakes = np.full(len(lines), np.nan)
        stakes[0] = stake
        return findings(
            check,
            book.rows(lines),
            evidence,
            subject=Subject.DOCUMENT,
            facts=facts,
            cause_facts=facts,
            about=[book.about] * len(lines),
            at_stake=stakes,
            **{name: [value] * len(lines) for name, value in fields.items()},
        )

    def on_all_lines(self, found: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
        """Return findings on the documents with these `codes`, as `findings` does for one."""
        book = self.book
        new_lines = self._in_order[book.new[self._in_order]]
        starts = self.code[new_lines].searchsorted(codes)
        counts = self.code[new_lines].searchsorted(codes + 1) - starts
        counts[found["at_stake"].abs() < book.roles.materiality] = 1
        found = found.take(np.arange(len(found)).repeat(counts)).reset_index(drop=True)
        line = np.arange(len(found)) - (counts.cumsum() - counts).repeat(counts)
        rows = book.rows(new_lines[starts.repeat(counts) + line])
        return found.assign(row=rows, at_stake=found["at_stake"].where(line == 0))

    @cached_property
    def _in_order(self) -> np.ndarray:
        """The places of the lines by document; within one, the new and then the large first."""
        return np.lexsort((-self.book.cents, ~self.book.new, self.code))

    @cached_property
    def _codes_in_order(self) -> np.ndarray:
        """The documents of the lines `_in_order`."""
        return self.code[self._in_order]

    @cached_property
    def _contents(self) -> np.ndarray:
        """A hash of each line's amount and further columns."""
        cents = self.book.cents.astype(np.uint64)
        return scramble(scramble(cents) ^ self.book.table[REST].to_numpy(np.uint64))

    def _by_number(self) -> np.ndarray:
        """Return a code for each line's party, day, currency and number. A blank stands alone."""
        book = self.book
        numbers = pd.factorize(book.table[DOCUMENT if book.roles.document else REFERENCE])[0]
        numbers = np.where(numbers < 0, -1 - np.arange(len(book)), numbers)
        return codes_of(book.party, book.day, book.currency, numbers)

    def _copy_numbers(self) -> np.ndarray:
        """Return which copy of its document each line belongs to, from 0."""
        content = codes_of(self.code, self._contents)
        repeats = sizes_of(content)
        copies = np.zeros(self.code.max() + 1, np.int64)
        np.gcd.at(copies, self.code, repeats)
        copies = copies[self.code]
        if self.book.roles.document:  # there, lines that are all alike are one document
            copies = np.where(repeats == sizes_of(self.code), 1, copies)
        occurrence = pd.Series(content).groupby(content).cumcount().to_numpy()
        return occurrence // (repeats // copies)
