"""Finding the columns by which records refer to a related table."""

from dataclasses import dataclass

import pandas as pd

from micad.data.related.tables import RelatedTable, key_texts
from micad.reading.vocabulary import as_words, is_named
from micad.schemas.columns import Column

_KEY_WORDS = frozenset({"id", "no", "nr", "num", "number", "code", "key", "ref", "nummer"})
_FEWEST_VALUES = 3  # of a key; fewer are a status
_LEAST_MATCHED = 0.5  # of a key's values, where its name agrees with the table
_LEAST_MATCHED_UNNAMED = 0.8  # and where only its values do
_FEWEST_VALUES_UNNAMED = 10
_SMALL_NUMBER = 100  # codes that count up from below it match those of any other table
_NEARLY_UNIQUE = 0.9
_KEPT_BY_A_SECOND_COLUMN = 0.8  # the share of the matches that a further column must keep


@dataclass(frozen=True)
class _Candidate:
    """A column of ours and one of theirs that share values.

    Attributes:
        affinity: How well their names agree, from 0 to 2.
        matched: The share of our different values that theirs has.
        is_unique: Whether nearly all of their records have a value of their own.
        values: The number of our different values.
    """

    ours: str
    theirs: str
    affinity: int
    matched: float
    is_unique: bool
    values: int

    def merits(self) -> tuple[int, bool, float, int]:
        """Return what makes it the better key, in the order in which that counts."""
        return self.affinity, self.is_unique, round(self.matched, 1), self.values


def find_key(sample: pd.DataFrame, columns: list[Column], table: RelatedTable) -> dict[str, str]:
    """Return, for each of our columns in the key, the table's; nothing if no key is found.

    Where the best column does not single out one of its records, a second may: an order's item.
    """
    candidates = sorted(_candidates(sample, columns, table), key=_Candidate.merits, reverse=True)
    if not candidates:
        return {}
    first, *others = candidates
    if not first.is_unique:
        first = next((c for c in candidates if is_named(c.theirs, "document")), first)
        others = [c for c in candidates if c.ours != first.ours and c.theirs != first.theirs]
    key = {first.ours: first.theirs}
    for second in () if first.is_unique else others:
        both = {**key, second.ours: second.theirs}
        is_a_line = is_named(second.theirs, "item") or "line" in _words(second.theirs)
        keeps_matches = _matched(sample, table, both) >= _KEPT_BY_A_SECOND_COLUMN * first.matched
        is_unique = _unique_share(key_texts(table.records, list(both.values()))) >= _NEARLY_UNIQUE
        if second.affinity and keeps_matches and (is_a_line or is_unique):
            return both
    return key


def _candidates(
    sample: pd.DataFrame, columns: list[Column], table: RelatedTable
) -> list[_Candidate]:
    """Return the pairs of columns that could be a key."""
    our_values = {
        name: pd.Index(key_texts(sample, [name]).dropna().unique())
        for name in _may_be_keys(sample, columns)
    }
    candidates = []
    for theirs in _may_be_keys(table.records, table.columns):
        keys = key_texts(table.records, [theirs]).dropna()
        known, is_unique = pd.Index(keys.unique()), _unique_share(keys) >= _NEARLY_UNIQUE
        for ours, values in our_values.items():
            matched = float((known.get_indexer(values) >= 0).mean()) if len(values) else 0.0
            affinity = _affinity(ours, theirs, table.name)
            if affinity:
                names_a_key = bool(_KEY_WORDS & _words(theirs)) or is_named(
                    theirs, "document", "item", "party"
                )
                fits = matched >= _LEAST_MATCHED and (is_unique or names_a_key)
            else:
                fits = matched >= _LEAST_MATCHED_UNNAMED and is_unique and _are_telling(values)
            if fits and len(values) >= _FEWEST_VALUES:
                candidates.append(
                    _Candidate(ours, theirs, affinity, matched, is_unique, len(values))
                )
    return candidates


def _may_be_keys(records: pd.DataFrame, columns: list[Column]) -> list[str]:
    """Return the columns of text or whole numbers. A bank account is checked, and so is no key."""
    names = []
    for column in columns:
        if column.name not in records or column.kind == "date":
            continue
        values = records[column.name]
        is_measure = column.kind == "number" and (
            (values.dropna() % 1 != 0).any() or is_named(column.name, "quantity", "unit_price")
        )
        if not (is_measure or is_named(column.name, "bank_account")):
            names.append(column.name)
    return names


def _affinity(ours: str, theirs: str, table: str) -> int:
    """Return 2 if our column is named as theirs or as the table, 1 if alike, and otherwise 0."""
    our_words, their_words = _words(ours) - _KEY_WORDS, _words(theirs) - _KEY_WORDS
    table_words = {word.removesuffix("s") for word in _words(table)}
    if not our_words:
        return 0
    if our_words == their_words or (our_words <= table_words and not their_words):
        return 2
    names_the_table = bool(our_words & table_words) or any(
        is_named(ours, term) and is_named(table, term) for term in ("party", "item", "document")
    )
    is_their_key = bool(_KEY_WORDS & _words(theirs)) or "name" in their_words
    return int((names_the_table and is_their_key) or bool(our_words & their_words - {"name"}))


def _words(name: str) -> set[str]:
    """Return the words of a name, without the table of a column that was joined."""
    table, dot, own = name.partition(".")
    return set(
        as_words(own if dot and own and table.isidentifier() and table.islower() else name).split()
    )


def _are_telling(values: pd.Index) -> bool:
    """Return True if so many values could hardly match by chance."""
    numbers = pd.to_numeric(pd.Series(values), errors="coerce")
    return len(values) >= _FEWEST_VALUES_UNNAMED and not numbers.min() < _SMALL_NUMBER


def _unique_share(keys: pd.Series) -> float:
    return keys.nunique() / max(keys.count(), 1)


def _matched(sample: pd.DataFrame, table: RelatedTable, key: dict[str, str]) -> float:
    """Return the share of our different keys that the table has."""
    ours = key_texts(sample, list(key)).dropna().drop_duplicates()
    return float(ours.isin(key_texts(table.records, list(key.values()))).mean())
