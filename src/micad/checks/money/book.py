"""A ledger's batch and its history as one table in order of time, which its checks share."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import Roles
from micad.checks.history import DATE, name_of, related
from micad.checks.text.spelling import bare_name
from micad.core.variables import categories
from micad.core.wording import show
from micad.schemas.columns import ROW, RUN

PARTY, AMOUNT, REFERENCE, REST, DETAIL = "party", "amount", "reference", "rest", "detail "


class Book:
    """`new` marks the batch's records. `party` is a code, shared by the spellings of one name."""

    def __init__(self, roles: Roles, records: pd.DataFrame, history: pd.DataFrame) -> None:
        table = pd.concat(
            [each for each in (history, records) if len(each)] or [records], ignore_index=True
        )
        new = np.arange(len(table)) >= len(history)
        usable = table[PARTY].notna() & table[DATE].notna() & (table[AMOUNT].abs() < 1e12)
        order = np.flatnonzero(usable)[np.argsort(table[DATE][usable].to_numpy(), kind="stable")]
        self.roles = roles
        self.table = table.take(order).reset_index(drop=True)
        self.new = new[order]
        self.party, self.names = parties_of(self.table[PARTY])
        self.cents = np.rint(self.table[AMOUNT].to_numpy() * 100).astype(np.int64)
        self.day = self.table[DATE].to_numpy("datetime64[D]").astype(np.int64)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def by_party(self) -> np.ndarray:
        """The places of the records, by party and then by time."""
        return np.argsort(self.party, kind="stable")

    @cached_property
    def previous(self) -> np.ndarray:
        """The place of the same party's record before each one, or -1."""
        order, previous = self.by_party, np.full(len(self), -1)
        previous[order[1:]] = np.where(np.diff(self.party[order]) == 0, order[:-1], -1)
        return previous

    def rows(self, places: np.ndarray) -> np.ndarray:
        return self.table[ROW].to_numpy()[places]

    def records(self, places: np.ndarray) -> list[dict[str, Any]]:
        return self.table.take(places).reindex(columns=list({*self.table, RUN})).to_dict("records")

    def related(self, record: dict[str, Any]) -> dict[str, Any]:
        roles = self.roles
        names = {
            PARTY: roles.entity,
            DATE: roles.date,
            REFERENCE: roles.reference,
            AMOUNT: roles.amount,
        }
        return related(record, {name: show(record[key]) for key, name in names.items() if name})

    def told(self, record: dict[str, Any]) -> str:
        """Return `row 17, on 2026-03-04`."""
        return f"{name_of(record)}, on {record[DATE].date()}"


def parties_of(written: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each record's party, or -1, and the parties' names without their legal forms."""
    codes, spellings = categories(written)
    parties, names = pd.factorize(np.array([bare_name(key) or key for key in spellings], object))
    return np.append(parties, -1)[codes], names


def codes_of(*columns: np.ndarray) -> np.ndarray:
    """Return a code from 0 for each combination of values."""
    codes = np.zeros(len(columns[0]), np.int64)
    for values in columns:
        own, distinct = pd.factorize(values)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes


def sizes_of(codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return, for each record, the number of those with its code, or the sum of their weights."""
    return np.bincount(codes, weights)[codes]


def neighbours(block: np.ndarray, order: np.ndarray, window: int) -> np.ndarray:
    """Return the pairs of places within `window` of each other in a block, the earlier first.

    Each block is sorted by `order` first. A block of -1 has no pairs.
    """
    places = np.flatnonzero((block >= 0) & (sizes_of(block + 1) > 1))
    places = places[
        np.argsort(block[places] * (order.max(initial=0) + 2) + order[places], kind="stable")
    ]
    pairs = [np.empty((2, 0), np.int64)]
    for lag in range(1, window + 1):
        same = block[places[lag:]] == block[places[:-lag]]
        pairs.append(np.sort([places[:-lag][same], places[lag:][same]], axis=0))
    return np.hstack(pairs)
