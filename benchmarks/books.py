"""Business tables whose columns' meanings are known, and plain faults to hide in them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
from tables import load

_FAULTS = 12


@dataclass
class Meanings:
    """A table's entry in its folder's `meanings.json`. micad is told none of it.

    Attributes:
        amount: The money of a record, or its unit price.
        peers: Records that share this column have comparable amounts: a party, item or account.
        money: The columns that follow when the amount is typed ten times too large.
        total: A column that a formula fixes.
        reference: The party's own number for a document.
        serials: Numbers that a document gets anew when it is entered again.
    """

    amount: str
    peers: str | None = None
    party: str | None = None
    date: str | None = None
    document: str | None = None
    reference: str | None = None
    total: str | None = None
    money: list[str] = field(default_factory=list)
    serials: list[str] = field(default_factory=list)

    def documents(self, table: pd.DataFrame) -> pd.Series:
        """Return each record's document, as the place of its first line."""
        places = pd.Series(np.arange(len(table)), table.index)
        if not self.document:
            return places
        return places.groupby(table[self.document]).transform("min").fillna(places).astype(int)


@dataclass
class Fault:
    """The records that a fault has changed, or those that it has copied and their `copies`."""

    kind: str
    records: pd.DataFrame
    copies: pd.DataFrame | None = None


def books(folder: Path) -> Iterator[tuple[str, pd.DataFrame, Meanings]]:
    """Yield the name, the records and the meanings of each table that `meanings.json` lists."""
    tables = load(folder)
    for name, entry in json.loads((folder / "meanings.json").read_text()).items():
        table, meanings = tables[name].reset_index(drop=True), Meanings(**entry)
        if meanings.date:
            table[meanings.date] = pd.to_datetime(table[meanings.date])
        yield name, table, meanings


def with_faults(
    table: pd.DataFrame, meanings: Meanings, seed: int
) -> tuple[pd.DataFrame, list[tuple[str, set[int]]]]:
    """Return a copy with up to twelve faults, and the kind and the rows of each."""
    random = np.random.default_rng(seed)
    size = table[meanings.amount].abs()
    # Ordinary money, so that sorting by size finds nothing.
    ordinary = table.index[size.between(*size[size > 0].quantile([0.5, 0.9]))]
    # Each kind draws on documents of its own, so that no record gets two faults.
    documents = meanings.documents(table)
    one_line_each = documents[random.permutation(ordinary)].drop_duplicates().index
    kinds = (_times_ten, _exchanged_digits, _entered_again, _wrong_year)
    offers = [
        islice(kind(table, meanings, one_line_each[place :: len(kinds)]), _FAULTS // 2)
        for place, kind in enumerate(kinds)
    ]
    faults = [fault for turn in zip_longest(*offers) for fault in turn if fault][:_FAULTS]

    spoilt, planted = table.astype(dict.fromkeys(meanings.money, float)), []
    for fault in faults:
        rows = set(fault.records.index)
        if fault.copies is None:
            spoilt.loc[fault.records.index] = fault.records
        else:
            rows |= set(range(len(spoilt), len(spoilt) + len(fault.copies)))
            spoilt = pd.concat([spoilt, fault.copies], ignore_index=True)
        planted.append((fault.kind, rows))
    return spoilt, planted


def _times_ten(table: pd.DataFrame, meanings: Meanings, rows: pd.Index) -> Iterator[Fault]:
    """Yield amounts times ten that are then over three times all of ten or more peers."""
    if not meanings.peers:
        return
    size = table[meanings.amount].abs()
    peers = size.groupby(table[meanings.peers])
    plain = (peers.transform("size") >= 10) & (10 * size > 3 * peers.transform("max"))
    for row in rows[plain[rows]]:
        record = table.loc[[row]]
        yield Fault("times ten", record.assign(**(10 * record[meanings.money]).round(2)))


def _exchanged_digits(table: pd.DataFrame, meanings: Meanings, rows: pd.Index) -> Iterator[Fault]:
    """Yield totals whose first two digits have changed places."""
    if not meanings.total:
        return
    for row, total in table.loc[rows, meanings.total].dropna().items():
        first, second, *rest = f"{abs(total):.2f}"
        if second not in ".0" and abs(int(first) - int(second)) > 1:
            typed = np.sign(total) * float("".join([second, first, *rest]))
            yield Fault("total", table.loc[[row]].assign(**{meanings.total: typed}))


def _entered_again(table: pd.DataFrame, meanings: Meanings, rows: pd.Index) -> Iterator[Fault]:
    """Yield documents that come again a week later, with their reference or three like lines."""
    if not (meanings.party and meanings.date):
        return
    documents = meanings.documents(table)
    for row in rows:
        lines = table[documents == documents[row]]
        has_reference = meanings.reference and lines[meanings.reference].notna().all()
        if (has_reference or len(lines) >= 3) and len(lines) <= 8:
            anew = {name: _renumbered(lines[name], table[name]) for name in meanings.serials}
            anew[meanings.date] = lines[meanings.date] + pd.Timedelta(weeks=1)
            yield Fault("again", lines, lines.assign(**anew))


def _renumbered(numbers: pd.Series, column: pd.Series) -> pd.Series:
    """Return the numbers with their last digits raised until the column has none of them."""
    step = 1
    while (raised := _raised(numbers, step)).dropna().isin(column).any():
        step *= 3
        if raised.equals(numbers):  # they have no digits
            break
    return raised


def _raised(numbers: pd.Series, step: int) -> pd.Series:
    if numbers.dtype.kind in "if":
        return numbers + step
    return numbers.str.replace(
        r"\d+(?=\D*$)", lambda last: str(int(last[0]) + step).zfill(len(last[0])), regex=True
    )


def _wrong_year(table: pd.DataFrame, meanings: Meanings, rows: pd.Index) -> Iterator[Fault]:
    """Yield dates that are ten years off, and then over five from all others."""
    if not meanings.date:
        return
    dates = table[meanings.date]
    for row, date in dates[rows].dropna().items():
        typed = date + pd.DateOffset(years=10 if row % 2 else -10)
        if (dates - typed).abs().min() > pd.Timedelta(days=5 * 365):
            yield Fault("year", table.loc[[row]].assign(**{meanings.date: typed}))
