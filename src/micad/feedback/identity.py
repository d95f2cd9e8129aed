"""Which record a verdict is about: the one with its id and values, in the columns that both have.

So a verdict survives a column that is added, ignored, or read as another kind.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import written
from micad.core.encoding import record_hashes
from micad.core.variables import kind_of
from micad.reading.cells import from_objects, to_series
from micad.reading.values import convert
from micad.schemas.columns import LABEL, Column, match_key

_ISO = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?"


def record_keys(records: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    """Return the hash by which a run and its review sheet name each record."""
    return record_hashes(records.filter(_identifying(columns)))


class Verdicts:
    """All the verdicts of a workspace, oldest first, as `store.verdicts.history` gives them."""

    def __init__(self, history: pd.DataFrame) -> None:
        self.table = history.drop_duplicates("key", keep="last").reset_index(drop=True)
        self.labels = self.table["verdict"].map({"anomaly": 1.0, "normal": 0.0}).to_numpy(float)
        self.keys = np.array([int(key, 16) for key in self.table["key"]], np.uint64)
        self._values = [json.loads(each) for each in self.table["record"]]
        self._written = [json.loads(each) for each in self.table["written"]]
        self._by_columns: dict[frozenset[str], list[int]] = defaultdict(list)
        for place, record in enumerate(self._values):
            self._by_columns[frozenset(record)].append(place)

    def __len__(self) -> int:
        return int((~np.isnan(self.labels)).sum())

    def places(self, records: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
        """Return the place in `table` of each record's latest verdict, or -1."""
        found = np.full(len(records), -1)
        ours = [name for name in _identifying(columns) if name in records]
        for theirs, places in self._by_columns.items():
            shared = [name for name in ours if name in theirs]
            if 2 * len(shared) >= min(len(ours), len(theirs)) > 0:  # or it is another table
                rows, matched = self._match(records, shared, places)
                np.maximum.at(found, rows, matched)
        return found

    def on(self, records: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
        """Return each record's `label`, 1 for an anomaly, and the `verdict_key` that gave it."""
        places = self.places(records, columns)
        found = {
            "label": np.append(self.labels, np.nan)[places],
            "verdict_key": np.append(self.keys, np.uint64(0))[places],
        }
        return pd.DataFrame(found, records.index)

    def records(self, columns: Sequence[Column]) -> pd.DataFrame:
        """Return, by key and with LABEL, the reviewed records that have all these variables."""
        wanted = {column.name for column in columns if column.role == "variable"}
        places = [k for k, record in enumerate(self._values) if wanted <= record.keys()]
        table = pd.DataFrame(
            {c.name: self._as_kind(c, places) for c in columns if c.name in _identifying(columns)}
        )
        latest = ~pd.Series(record_hashes(table)).duplicated(keep="last").to_numpy()
        table = table.assign(**{LABEL: self.labels[places]}).set_axis(self.keys[places])
        return table[latest & table[LABEL].notna()]

    def _as_kind(self, column: Column, places: list[int]) -> pd.Series:
        values = _typed([self._values[k].get(column.name) for k in places])
        if column.kind == "id" or kind_of(values) == column.kind:
            return values
        texts = [self._written[k].get(column.name, self._values[k][column.name]) for k in places]
        return to_series(convert(from_objects(texts), column)[0])

    def _match(
        self, records: pd.DataFrame, shared: list[str], places: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Hash the columns of like kind on both sides, and compare the others cell by cell."""
        theirs = pd.DataFrame({n: _typed([self._values[k][n] for k in places]) for n in shared})
        alike = [n for n in shared if kind_of(theirs[n]) == kind_of(records[n])]
        hashes = pd.Series(record_hashes(records[alike]))
        known = pd.DataFrame({"hash": record_hashes(theirs[alike]), "place": places})
        rows = np.flatnonzero(hashes.isin(known["hash"]))
        pairs = pd.DataFrame({"hash": hashes.to_numpy()[rows], "row": rows}).merge(known)
        for name in (name for name in shared if name not in alike):
            some = records.take(pairs["row"])
            cells = zip(some[name], written(some, name), pairs["place"], strict=True)
            same = [
                _forms(value, text) & _forms(self._values[k][name], self._written[k].get(name))
                for value, text, k in cells
            ]
            pairs = pairs[np.fromiter(map(bool, same), bool)]
        return pairs["row"].to_numpy(), pairs["place"].to_numpy()


def _identifying(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns if column.role in ("id", "variable")]


def _typed(values: list[Any]) -> pd.Series:
    """A column of JSON values as the numbers, dates or text that they were."""
    typed = to_series(from_objects(values))
    if kind_of(typed) == "category" and typed.count() and typed.dropna().str.fullmatch(_ISO).all():
        return pd.to_datetime(typed, format="ISO8601").astype("datetime64[us]")
    return typed


def _forms(value: Any, text: str | None) -> set[Any]:
    """The ways of reading a cell: 98178.0, '98178' and '098178' have one in common."""
    forms: set[Any] = {None} if pd.isna(value) else set()
    for each in (match_key(str(each)) for each in (value, text) if not pd.isna(each)):
        number = pd.to_numeric(each, errors="coerce")
        forms |= {each.removesuffix(" 00:00:00"), each if pd.isna(number) else number}
    return forms
