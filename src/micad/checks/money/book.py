"""A ledger's batch and its history as one table in order of time, which its checks share."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import Roles
from micad.checks.history import DATE, SINCE, related
from micad.checks.text.slips import bare_name
from micad.core.variables import categories
from micad.schemas.columns import ROW
from micad.schemas.versions import entry_of
from micad.wording import show

# The columns that the ledger's check collects. Format 2 stored them under these names.
PARTY = "party"
AMOUNT = "amount"
REFERENCE = "reference"  # the invoice number
REST = "rest"  # a hash of all further columns
DETAIL = "detail "  # before the name of a party's own detail, such as its bank account
# These are collected only where the table has them, and an earlier batch may lack them.
PARTY_NAME = "party name"
DOCUMENT = "document"
CURRENCY = "currency"
SCALE = "scale"  # `Amounts.scale`
HAS_RATE = "has rate"  # 1 if that scale is a rate of exchange, and otherwise 0

LARGEST_AMOUNT = 1e12  # beyond this it is no payment, and sums of cents could overflow


class Book:
    """The records that have a party, a date and an amount, the oldest first.

    Args:
        records, history: What the ledger's check collected of a batch, and of earlier ones.

    Attributes:
        table: The collected columns. Each array below but `names` has an entry for each row.
        new: True for the batch's records, and False for those of its history.
        party: A code, which the spellings of one name share.
        names: The bare name of each party, by its code.
        cents: The amount, in its own currency.
        worth: The same in cents of the base currency, or on their scale where there is no rate.
        currency: A code, which is 0 for the base currency.
        day: The date, in days from the start of 1970.
    """

    def __init__(self, roles: Roles, records: pd.DataFrame, history: pd.DataFrame) -> None:
        parts = [part for part in (history, records) if len(part)] or [records]
        table = pd.concat(parts, ignore_index=True)
        has_amount = table[AMOUNT].abs() < LARGEST_AMOUNT
        usable = np.flatnonzero(table[PARTY].notna() & table[DATE].notna() & has_amount)
        if SINCE in table:  # a record that comes again keeps its place among those of its day
            usable = usable[np.argsort(table[SINCE].to_numpy()[usable], kind="stable")]
        order = usable[np.argsort(table[DATE].to_numpy()[usable], kind="stable")]
        self.roles = roles
        self.table = table.take(order).reset_index(drop=True)
        self.new = order >= len(history)
        self.party, self.names = parties_of(self.table[PARTY])
        self._read_amounts()
        self.currency = np.zeros(len(order), np.int64)
        if roles.money and CURRENCY in table:
            base = roles.money.base_currency
            codes = pd.concat([pd.Series([base], dtype="str"), self.table[CURRENCY].fillna(base)])
            self.currency = pd.factorize(codes)[0][1:]
        self.day = self.table[DATE].to_numpy("datetime64[D]").astype(np.int64)

    def __len__(self) -> int:
        return len(self.table)

    def take(self, places: np.ndarray, **columns: np.ndarray) -> "Book":
        """Return the records at these ascending places, with some `columns` added or replaced."""
        book = copy(self)
        for cached in ("by_party", "previous", "_columns"):
            vars(book).pop(cached, None)
        book.table = self.table.take(places).reset_index(drop=True).assign(**columns)
        book.new, book.day = self.new[places], self.day[places]
        book.currency = self.currency[places]
        book.party, parties = pd.factorize(self.party[places])
        book.names = self.names[parties]
        book._read_amounts()
        return book

    def _read_amounts(self) -> None:
        """Set `cents` and `worth` from the table."""
        self.cents = np.rint(self.table[AMOUNT].to_numpy() * 100).astype(np.int64)
        self.worth = self.cents
        if self.roles.money and CURRENCY in self.table:
            self.worth = self.cents * self.table[SCALE].fillna(1).to_numpy(float)

    @property
    def about(self) -> list[str]:
        """The columns that a finding on a record's money is about."""
        return self.roles.money.amount_columns if self.roles.money else []

    @property
    def arrival(self) -> np.ndarray:
        """A number for each record that grows with the batch in which it first came."""
        return entry_of(self.table[SINCE].to_numpy()) if SINCE in self.table else self.new

    @cached_property
    def by_party(self) -> np.ndarray:
        """The places of the records, by party and then by time."""
        return np.argsort(self.party, kind="stable")

    @cached_property
    def previous(self) -> np.ndarray:
        """The place of the same party's record before each one, or -1."""
        order = self.by_party
        previous = np.full(len(self), -1)
        previous[order[1:]] = np.where(np.diff(self.party[order]) == 0, order[:-1], -1)
        return previous

    def rows(self, places: np.ndarray) -> np.ndarray:
        """Return the ROW of the records at these places."""
        return self.table[ROW].to_numpy()[places]

    def records(self, places: np.ndarray) -> list[dict[str, Any]]:
        """Return the records at these places as dictionaries. Those of the history have a RUN."""
        columns = [values.take(np.asarray(places)).tolist() for values in self._columns.values()]
        return [dict(zip(self._columns, row, strict=True)) for row in zip(*columns, strict=True)]

    @cached_property
    def _columns(self) -> dict[str, Any]:
        """The table's columns as arrays, from which a few records are taken far more quickly."""
        return {name: values.array for name, values in self.table.items()}

    def related(self, record: dict[str, Any]) -> dict[str, Any]:
        """Return one of `records` as an entry of a finding's `related`, with its main values."""
        roles = self.roles
        names = {
            PARTY: roles.entity,
            DATE: roles.date,
            REFERENCE: roles.reference,
            AMOUNT: " x ".join(self.about) if roles.money and roles.money.is_product else None,
            PARTY_NAME: roles.entity_name,
            DOCUMENT: roles.document,
            CURRENCY: roles.currency,
        }
        names[AMOUNT] = names[AMOUNT] or self.about[0]
        shown = {name: show(record[key]) for key, name in names.items() if name and key in record}
        return related(record, shown)


def party_name(record: dict[str, Any]) -> str:
    """Return the name of the party of one of `Book.records`, or else its number."""
    name = record.get(PARTY_NAME)
    return name if isinstance(name, str) else record[PARTY]


def currency_of(record: dict[str, Any]) -> str | None:
    """Return the currency of one of `Book.records`; None if the table names none."""
    code = record.get(CURRENCY)
    return code if isinstance(code, str) and code else None


def parties_of(written: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each record's party, or -1, and the parties' names without their legal forms."""
    codes, spellings = categories(written)
    parties, names = pd.factorize(np.array([bare_name(key) or key for key in spellings], object))
    return np.append(parties, -1)[codes], names


def codes_of(*columns: np.ndarray) -> np.ndarray:
    """Return a code from 0 for each record, which is equal where all these columns are."""
    codes = pd.factorize(columns[0])[0]
    for values in columns[1:]:
        value_codes, distinct = pd.factorize(values)
        codes = pd.factorize(codes * len(distinct) + value_codes)[0]
    return codes


def sizes_of(codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return, for each record, the number of those with its code, or the sum of their weights."""
    return np.bincount(codes, weights)[codes]


def block_sizes(block: np.ndarray) -> np.ndarray:
    """Return the size of each record's block. The records in no block, -1, count as one more."""
    return sizes_of(block + 1)


def neighbours(block: np.ndarray, order: np.ndarray, window: int) -> np.ndarray:
    """Return the pairs of records that lie within `window` places of each other in their block.

    Args:
        block: A code for each record. Those with -1 are in no pair.
        order: An integer for each record, by which each block is sorted first.

    Returns:
        The records' places, shaped (2, pairs), with the lower of each pair first.
    """
    places = np.flatnonzero((block >= 0) & (block_sizes(block) > 1))
    sort_keys = block[places] * (order.max(initial=0) + 2) + order[places]
    places = places[np.argsort(sort_keys, kind="stable")]
    pairs = [np.empty((2, 0), np.int64)]
    for lag in range(1, window + 1):
        before, after = places[:-lag], places[lag:]
        in_one_block = block[before] == block[after]
        pairs.append(np.sort([before[in_one_block], after[in_one_block]], axis=0))
    return np.hstack(pairs)
