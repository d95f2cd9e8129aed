"""A record's key: the one name by which a feed's runs, cases, verdicts and corrections know it.

The key is a hash of the record's id and variables as they were when the feed first stored it. If a
column is later added, ignored or read as another kind, the record is recognised by its values in
the columns that both forms have, and keeps its key.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from micad.core.as_written import written
from micad.core.encoding import record_hashes
from micad.core.variables import kind_of
from micad.reading.cells import from_objects, to_series
from micad.reading.values import convert_cells
from micad.schemas.columns import LABEL, Column, match_key, own_columns

_ISO_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?"
_ZONED_TIME = re.compile(r":\d\d(\.\d+)? ?([+-]\d\d(:?\d\d)?|[A-Z]{3,4})$")


def content_keys(records: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    """Return the key, a uint64, that each record gets if its feed does not know it yet."""
    return record_hashes(records.filter(_identifying(columns)))


def key_text(key: int) -> str:
    """Return a key as the database and the review sheet write it: 16 hexadecimal digits."""
    return f"{key:016x}"


def cell_key(record_key: str, check: str, variable: str | None) -> str:
    """Return the key of one cell, for a case whose verdict says nothing of the cell's record."""
    return blake2b(f"{record_key} {check} {variable}".encode(), digest_size=8).hexdigest()


def shape_of(records: pd.DataFrame, columns: Sequence[Column]) -> str:
    """Return a hash of the names and types behind `content_keys`. Under one shape, keys repeat."""
    names = sorted(name for name in _identifying(columns) if name in records)
    described = json.dumps([(name, kind_of(records[name])) for name in names])
    return blake2b(described.encode(), digest_size=8).hexdigest()


class KnownRecords:
    """The records of a feed that have a key already, and their verdicts.

    Args:
        stored: `key`, `verdict` (or null), and as JSON the `record` and what was `written`
            otherwise. Of several rows with one key, the last counts.

    Attributes:
        keys: Each known record's key, as a uint64.
    """

    def __init__(self, stored: pd.DataFrame) -> None:
        stored = stored.drop_duplicates("key", keep="last")
        self.keys = np.array([int(key, 16) for key in stored["key"]], np.uint64)
        self._labels = stored["verdict"].map({"anomaly": 1.0, "normal": 0.0}).to_numpy(float)
        self._values = [json.loads(record) for record in stored["record"]]
        self._written = [json.loads(texts) for texts in stored["written"]]
        self._places_by_columns: dict[frozenset[str], list[int]] = defaultdict(list)
        for place, record in enumerate(self._values):
            self._places_by_columns[frozenset(record)].append(place)

    def count_verdicts(self) -> int:
        """Return the number of records that have a verdict in force."""
        return int((~np.isnan(self._labels)).sum())

    def identify(self, records: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
        """Return each record's `key`, and its verdict as a `label`: 1 anomaly, 0 normal, or NaN."""
        keys, labels = content_keys(records, columns), np.full(len(records), np.nan)
        places = self._places_of(records, columns)
        is_known = places >= 0
        keys[is_known] = self.keys[places[is_known]]
        labels[is_known] = self._labels[places[is_known]]
        return pd.DataFrame({"key": keys, "label": labels}, records.index)

    def labelled_records(self, columns: Sequence[Column]) -> pd.DataFrame:
        """Return, by key and with LABEL, the records with a verdict and all these variables."""
        variables = {column.name for column in columns if column.role == "variable"}
        places = [place for place, record in enumerate(self._values) if variables <= record.keys()]
        wanted = [column for column in columns if column.role in ("id", "variable")]
        table = pd.DataFrame({column.name: self._read_as(column, places) for column in wanted})
        is_latest = ~pd.Series(record_hashes(table)).duplicated(keep="last").to_numpy()
        table = table.assign(**{LABEL: self._labels[places]}).set_axis(self.keys[places])
        return table[is_latest & table[LABEL].notna()]

    def _places_of(self, records: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
        """Return the place of the last known record that each record equals, or -1."""
        matches = np.full(len(records), -1)
        ours = [name for name in _identifying(columns) if name in records]
        for theirs, places in self._places_by_columns.items():
            shared = [name for name in ours if name in theirs]
            fewer = min(len(ours), len(theirs))
            if fewer and len(shared) >= fewer / 2:  # with less in common, it is another table
                pairs = self._equal_pairs(records, shared, places)
                np.maximum.at(matches, pairs["row"].to_numpy(), pairs["place"].to_numpy())
        return matches

    def _equal_pairs(
        self, records: pd.DataFrame, shared: list[str], places: list[int]
    ) -> pd.DataFrame:
        """Return each `row` of `records` with the `place` of a known record that it equals.

        The `shared` columns that are of one kind on both sides are compared by hash, and the
        others cell by cell. So are times with a zone, which one model reads as local and another
        as UTC.
        """
        theirs = pd.DataFrame({name: self._column(name, places) for name in shared})
        alike = [
            name
            for name in shared
            if kind_of(theirs[name]) == kind_of(records[name])
            and not (kind_of(theirs[name]) == "date" and self._has_zones(name, places))
        ]
        known = pd.DataFrame({"hash": record_hashes(theirs[alike]), "place": places})
        hashes = pd.Series(record_hashes(records[alike]))
        rows = np.flatnonzero(hashes.isin(known["hash"]))
        pairs = pd.DataFrame({"hash": hashes.to_numpy()[rows], "row": rows}).merge(known)
        for name in shared:
            if name not in alike:
                pairs = pairs[self._same_cells(records.take(pairs["row"]), name, pairs["place"])]
        return pairs

    def _has_zones(self, name: str, places: list[int]) -> bool:
        """Return whether any of some known records wrote this column's time with a zone."""
        return any(_ZONED_TIME.search(self._written[place].get(name) or "") for place in places)

    def _same_cells(self, records: pd.DataFrame, name: str, places: pd.Series) -> np.ndarray:
        """Return whether each record's cell can be read as that of the known record beside it."""
        same = []
        for value, text, place in zip(records[name], written(records, name), places, strict=True):
            known = _readings(self._values[place][name], self._written[place].get(name))
            same.append(not known.isdisjoint(_readings(value, text)))
        return np.array(same, bool)

    def _column(self, name: str, places: list[int]) -> pd.Series:
        """Return one column of some known records, as the numbers, dates or text that they were."""
        values = to_series(from_objects([self._values[place].get(name) for place in places]))
        is_text = kind_of(values) == "category" and values.count() > 0
        if is_text and values.dropna().str.fullmatch(_ISO_TIME).all():
            return pd.to_datetime(values, format="ISO8601").astype("datetime64[us]")
        return values

    def _read_as(self, column: Column, places: list[int]) -> pd.Series:
        """Return one column of some known records in its present kind, read anew if need be."""
        name = column.name
        values = self._column(name, places)
        if column.kind == "id" or kind_of(values) == column.kind:
            return values
        texts = [self._written[place].get(name, self._values[place][name]) for place in places]
        converted, _ = convert_cells(from_objects(texts), column)
        return to_series(converted)


def _identifying(columns: Sequence[Column]) -> list[str]:
    """Return the columns that make a key. A change in a related table makes no other record."""
    return [column.name for column in own_columns(columns) if column.role in ("id", "variable")]


def _readings(value: Any, text: str | None) -> set[Any]:
    """Return the ways of reading a cell. Those of 98178.0, '98178' and '098178' overlap."""
    readings: set[Any] = {None} if pd.isna(value) else set()
    for form in (value, text):
        if not pd.isna(form):
            key = match_key(str(form))
            number = pd.to_numeric(key, errors="coerce")
            readings |= {key.removesuffix(" 00:00:00"), key if pd.isna(number) else number}
    return readings
