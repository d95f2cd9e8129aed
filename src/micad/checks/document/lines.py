"""A ledger's lines gathered into documents, and findings on all the lines of one."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Subject, findings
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
        by_invoice: True for the finest parts that may be duplicates. Then a document's lines that
            are all alike are copies too.
        numbers_invoices: True if each reference in a document, such as a cheque, is such a part.

    Attributes:
        book: The lines.
        code: Each line's document, from 0.
        size: How many lines each line's document has.
    """

    def __init__(
        self, book: Book, by_invoice: bool = False, numbers_invoices: bool = False
    ) -> None:
        self.book = book
        self.code = self._by_number()
        if by_invoice and book.roles.document and numbers_invoices:
            self.code = codes_of(self.code, pd.factorize(book.table[REFERENCE])[0])
        if self.code.max() + 1 < len(book):
            self.code = codes_of(self.code, self._copy_numbers(by_invoice))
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
        return book.take(leaders, **columns)

    def named(self, total: dict[str, Any]) -> Document:
        """Return how the document is shown, given its record of `totals`."""
        roles = self.book.roles
        number = total[DOCUMENT if roles.document else REFERENCE]
        variable = str(number_column(roles))
        return Document(variable, "blank" if pd.isna(number) else number, party_name(total))

    def findings(
        self, check: str, code: int, evidence: float, facts: Facts, stake: float
    ) -> pd.DataFrame:
        """Return one finding about a document, `on_all_lines` of it."""
        found = findings(
            check,
            [0],
            evidence,
            subject=Subject.DOCUMENT,
            facts=facts,
            cause_facts=facts,
            about=[self.book.about],
            at_stake=stake,
        )
        return self.on_all_lines(found, np.array([code]))

    def on_all_lines(self, found: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
        """Return each finding on all the batch's lines of the document with its entry of `codes`.

        The leading line carries all that is at stake, so that the case ranks by the whole. Of a
        trifle, which is held back, the other lines get no finding.
        """
        lines, their_codes = self._new_lines
        starts = their_codes.searchsorted(codes)
        counts = their_codes.searchsorted(codes + 1) - starts
        counts[found["at_stake"].abs() < self.book.roles.materiality] = 1
        found = found.take(np.arange(len(found)).repeat(counts)).reset_index(drop=True)
        line = np.arange(len(found)) - (counts.cumsum() - counts).repeat(counts)
        rows = self.book.rows(lines[starts.repeat(counts) + line])
        return found.assign(row=rows, at_stake=found["at_stake"].where(line == 0))

    @cached_property
    def _in_order(self) -> np.ndarray:
        """The places of the lines by document; within one, the new and then the large first."""
        if self.size.max() == 1:
            return np.argsort(self.code, kind="stable")
        return np.lexsort((-self.book.cents, ~self.book.new, self.code))

    @cached_property
    def _new_lines(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of the batch's lines `_in_order`, and their documents."""
        lines = self._in_order[self.book.new[self._in_order]]
        return lines, self.code[lines]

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
        days = book.day - book.day.min()
        occasions = (book.party * (days.max() + 1) + days) * (
            book.currency.max() + 1
        ) + book.currency
        return codes_of(occasions, numbers)

    def _copy_numbers(self, by_invoice: bool) -> np.ndarray:
        """Return which copy of its document each line belongs to, from 0.

        Where documents often hold an item twice, all items of one may do so by chance.
        Such items go together, so the first two count as one.
        """
        content = codes_of(self.code, self._contents)
        repeats = sizes_of(content)
        copies = np.zeros(self.code.max() + 1, np.int64)
        np.gcd.at(copies, self.code, repeats)
        copies = copies[self.code]

        items = sizes_of(self.code, 1 / repeats).round()
        doubled = (repeats > copies).mean()
        is_one = doubled ** np.maximum(items - 1, 1) > np.exp(-STRONG)
        if self.book.roles.document and not by_invoice:
            is_one |= items == 1
        copies = np.where(is_one, 1, copies)
        occurrence = pd.Series(content).groupby(content).cumcount().to_numpy()
        return occurrence // (repeats // copies)
