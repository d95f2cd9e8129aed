"""One fitted dependency: a table from each value of a key to the value that it gives."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from micad.checks.base import Batch
from micad.core.encoding import scramble
from micad.core.plain import stored

BLANK = np.uint64(0)  # the hash of a blank cell

# These were chosen on the tuning tables.
FEW_VALUES = 10  # different ones, up to which a target is a class of its key, and no detail of it
_FILLED = 0.6  # the chance of a value, above which a blank is a fault
_PRIOR_RECORDS = 5  # the worth of the whole column, in one key's chance of a value
_SOMETIMES_ONE_IN = 4  # a key with fewer values than one in so many is not held to the column's
_LEAST_ODDS, _MOST_ODDS = 2, 50  # that one record's vote gives


class Agreement(NamedTuple):
    """How each record fares under a dependency. One whose key is unknown does neither.

    Attributes:
        groups: The place of its key; meaningless where that is unknown.
        agrees: True where it has the value that its key gives.
        differs: True where it has another, or a blank where one is expected.
    """

    groups: np.ndarray
    agrees: np.ndarray
    differs: np.ndarray


@stored
class Dependency:
    """The columns `keys` give the column `target`. A group is the records with one key.

    Attributes:
        kind: That of the target.
        accuracy: The share of records, beyond each group's first, that have their group's value.
        strict: False if it has true exceptions, as a street that lies in two districts is.
        loose: True if it holds too seldom to be believed without a tight one on its key.
        established: The hashes of further sound pairs of key and value, as of a head's deputy.
        groups: The sorted hashes of the keys. The attributes below have an entry for each.
        usual, texts: The group's commonest value, as a hash and as text.
        top, runner_up: How many of its records have that value, and the next commonest.
        filled, size: How many of its records have a value, and how many there are.
    """

    keys: list[str]
    target: str
    kind: str
    accuracy: float
    strict: bool
    loose: bool
    established: np.ndarray
    groups: np.ndarray
    usual: np.ndarray
    texts: list[str]
    top: np.ndarray
    runner_up: np.ndarray
    filled: np.ndarray
    size: np.ndarray

    @property
    def is_look_up(self) -> bool:
        """True if one column gives a detail of its own, as a code gives its name.

        A blank there can be filled in. Among a few classes, a blank may be one more class.
        """
        return len(self.keys) == 1 and len(np.unique(self.usual)) > FEW_VALUES

    @property
    def blank_share(self) -> float:
        """The share of blanks among the records of the keys that expect a value, but for one."""
        expects = self._expects_a_value()
        blanks = (self.size - self.filled)[expects].sum()
        return float(max(blanks - 1, 0) / max(self.size[expects].sum(), 1))

    def test(self, batch: Batch) -> Agreement:
        """Return which of a batch's records agree with this dependency, and which differ."""
        keys = joint_hash([batch.hashes(name) for name in self.keys])
        values = batch.hashes(self.target)
        groups = np.minimum(self.groups.searchsorted(keys), len(self.groups) - 1)
        is_known = self.groups[groups] == keys
        agrees = is_known & (self.usual[groups] == values)
        differs = is_known & ~agrees & ((values != BLANK) | self._expects_a_value()[groups])
        pairs = joint_hash([keys[differs], values[differs]])
        differs[differs] = ~np.isin(pairs, self.established)
        return Agreement(groups, agrees, differs)

    def certainty(self, groups: np.ndarray) -> np.ndarray:
        """Return the chance that each group's commonest value is true, and not its runner-up.

        Each vote multiplies the odds by accuracy / (1 - accuracy), but errors are copied, so a
        lead counts as its root.
        """
        odds = np.clip(self.accuracy / (1.001 - self.accuracy), _LEAST_ODDS, _MOST_ODDS)
        return 1 / (1 + odds ** -np.sqrt(self.top[groups] - self.runner_up[groups]))

    def expected(self, group: int) -> Any:
        """Return a group's commonest value, in the target's type."""
        parse = {"number": float, "date": pd.Timestamp}.get(self.kind, str)
        return parse(self.texts[group])

    def _expects_a_value(self) -> np.ndarray:
        """Return True for each group where the column is mostly filled, or else its records are."""
        overall = self.filled.sum() / self.size.sum()
        by_column = np.where(_SOMETIMES_ONE_IN * self.filled > self.size, overall, 0.0)
        by_group = (self.filled + _PRIOR_RECORDS * overall) / (self.size + _PRIOR_RECORDS)
        return np.maximum(by_column, by_group) > _FILLED


def joint_hash(hashes: list[np.ndarray]) -> np.ndarray:
    """Return one hash for the cells of one or two columns, and BLANK where either is blank."""
    if len(hashes) == 1:
        return hashes[0]
    first, second = hashes
    return np.where((first == BLANK) | (second == BLANK), BLANK, scramble(first) ^ second)
