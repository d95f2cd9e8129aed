"""The facts about single columns of a reference from which their roles are found."""

from functools import cached_property

import numpy as np
import pandas as pd

from micad.reading.vocabulary import as_words, value_pattern
from micad.schemas.columns import own_columns
from micad.schemas.recipe import Recipe

_MOST_RECORDS = 20_000  # the newest, which are looked at; it bounds the time
_MOST_LEVELS = 300  # of a column, whose text is looked at; it bounds the time
_LARGEST_CENTS = 1e12  # beyond this amount, a float does not hold cents to four decimals
_SHORT_CODE = r".{0,24}\d.{0,24}"

# The rest were chosen on the tuning tables.
# Money is written in cents if this share are whole cents, and that share use the last digit.
_WHOLE_CENTS, _LAST_DIGIT_USED = 0.95, 0.2
_LEAST_CODES = 0.7  # the share of a column of codes that is short and has a digit


class Profile:
    """The newest records of a recipe, with their columns sorted by kind.

    Attributes:
        table: The records. They follow each other where the recipe has such, so that the lines of
            a document are all there.
        id: The column that identifies a record, if there is one.
        numbers: The names of the variables that are numbers, in the table's order.
        dates: Those that are dates.
        categories: Those that are categories.
        labels: The names of all categories, ids and short texts, but for running numbers.
    """

    def __init__(self, recipe: Recipe, *, related: bool = False) -> None:
        """Sort the columns that the recipe's reference has; with `related`, also joined ones."""
        self.table = recipe.longest_with(list(recipe.reference))[-_MOST_RECORDS:]
        self.id = recipe.id
        columns = [column for column in recipe.columns if column.name in self.table]
        columns = columns if related else own_columns(columns)
        variables = [column for column in columns if column.role == "variable"]
        self.numbers = [column.name for column in variables if column.kind == "number"]
        self.dates = [column.name for column in variables if column.kind == "date"]
        self.categories = [column.name for column in variables if column.kind == "category"]
        self.labels = [
            column.name
            for column in columns
            if column.kind in ("category", "id", "text")
            and not column.running_number
            and column.name not in recipe.broken
        ]
        self._codes: dict[str, np.ndarray] = {}

    @cached_property
    def filled(self) -> pd.Series:
        """The share of the records that have a value, by column."""
        return self.table.count() / max(len(self.table), 1)

    def is_mostly_filled(self, name: str) -> bool:
        """Return True if more than half of a column has a value."""
        return bool(self.filled[name] > 0.5)

    def codes(self, name: str) -> np.ndarray:
        """Return a number from 0 for each record's value, and -1 for a blank. Dates go by day."""
        if name not in self._codes:
            values = self.table[name]
            self._codes[name] = pd.factorize(
                values.dt.floor("D") if name in self.dates else values
            )[0]
        return self._codes[name]

    def distinct(self, name: str) -> int:
        """Return the number of a column's different values."""
        return int(self.codes(name).max(initial=-1)) + 1

    def distinct_share(self, name: str) -> float:
        """Return the number of a column's different values over that of its filled cells."""
        return self.distinct(name) / max(int((self.codes(name) >= 0).sum()), 1)

    def agreement(self, key: str, name: str) -> float:
        """Return how far the column `key` fixes the column `name`, from 0 to 1.

        It is the share of the records that have the same value as the one before with their key.
        """
        keys, values = self.codes(key), self.codes(name)
        rows = np.flatnonzero((keys >= 0) & (values >= 0))
        rows = rows[np.argsort(keys[rows], kind="stable")]
        same_key = np.diff(keys[rows]) == 0
        if not same_key.any():
            return 0.0
        return float(np.mean(np.diff(values[rows])[same_key] == 0))

    def holds_codes(self, name: str) -> bool:
        """Return True if most of a column's different values are short, and have a digit."""
        return bool(self._levels(name).str.fullmatch(_SHORT_CODE).mean() > _LEAST_CODES)

    def firm_share(self, name: str) -> float:
        """Return the share of a column's different values that end in a legal form, such as Ltd."""
        pattern = value_pattern("legal_form")
        ends_so = [bool(pattern.search(as_words(level.lower()))) for level in self._levels(name)]
        return float(np.mean(ends_so)) if ends_so else 0.0

    def currency_share(self, name: str) -> float:
        """Return the share of a column's filled cells that are the code or sign of a currency."""
        pattern = value_pattern("currency")
        shares = self.table[name].value_counts(normalize=True)[:_MOST_LEVELS]
        return sum(share for text, share in shares.items() if pattern.fullmatch(str(text).upper()))

    def is_in_cents(self, name: str) -> bool:
        """Return True if nearly all values are whole hundredths, and enough need both decimals."""
        values = self.table[name]
        cents = values[values.abs() < _LARGEST_CENTS].to_numpy() * 100
        if not len(cents):
            return False
        are_whole = np.mean(np.abs(cents - cents.round()) < 1e-4) >= _WHOLE_CENTS
        return bool(are_whole and np.mean(cents.round() % 10 != 0) > _LAST_DIGIT_USED)

    def whole_share(self, name: str) -> float:
        """Return the share of a column's numbers that are whole."""
        values = self.table[name].dropna()
        return float((values == values.round()).mean())

    def _levels(self, name: str) -> pd.Series:
        """Return an even selection of a column's different values, as text."""
        levels = self.table[name].dropna().drop_duplicates()
        return levels[:: len(levels) // _MOST_LEVELS + 1].astype("str")


def best(merits: dict[str, tuple]) -> str | None:
    """Return the column with the highest merits, compared in their order; None if there is none."""
    return max(merits, key=lambda name: merits[name], default=None)
