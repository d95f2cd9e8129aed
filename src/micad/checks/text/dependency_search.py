"""Finding which keys give which values, in a reference that has errors of its own."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from micad.checks.text.dependency_table import BLANK, FEW_VALUES, Dependency, joint_hash
from micad.core.encoding import cell_hashes
from micad.core.variables import kind_of
from micad.schemas.findings import as_text
from micad.schemas.recipe import Recipe

HABIT = 0.97  # the accuracy under which a party's usual account, or a usual price, is no rule

# These bound the time of screening: the newest records, for a key of one column and of two, and
# the pairs among them.
_SCREENED_ROWS, _SCREENED_ROWS_FOR_TWO, _SCREENED_PAIRS = 100_000, 20_000, 3000

# The rest were chosen on the tuning tables.
# The agreement beyond chance that passes screening, for a key of one column and of two.
_SCREENING_KAPPA, _SCREENING_KAPPA_FOR_TWO = 0.2, 0.8
_FEWEST_RECORDS = 30  # in groups that are large enough to vote
_SMALLEST_VOTING_GROUP = 3
_TIGHT_KAPPA = 0.9
_HARDLY_ANY_ERRORS = 0.002  # a share so small that its spread over the keys does not matter
_MANY_GROUPS, _LOOSE_KAPPA = 20, 0.5  # what a dependency needs that is not tight
_MOST_EXCESS_PURITY, _MOST_DISPERSION = 0.15, 4  # for errors to strike all keys alike
_DISPERSION_ERRORS = 3  # standard errors by which the dispersion of binomial errors may exceed 1
_SECOND_VALUE_ONE_IN = 4  # a second value is a rival from one in so many of the first
_SPECIFIC_SHARE = 0.75  # of a value's repeats that lie with one key, if it is that key's own
_SECOND_VALUE_BY_CHANCE = 1e-3
_CLEAR_MAJORITY = 0.75  # of a group's values
_ESTABLISHED, _ESTABLISHED_SHARE = 20, 0.05  # of a key's records, for a second value that is true
# Exceptions are true if they recur beyond chance: this share of them, and at least so many.
_RECURRING_SHARE, _FEWEST_RECURRING = 0.15, 2.5


class ColumnHashes:
    """A cache of the hashes of columns, in a recipe's sample and in its population."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._cache: dict[tuple[int, str], np.ndarray] = {}

    def of(self, table: pd.DataFrame, name: str) -> np.ndarray:
        """Return the hash of each cell of a column, in one of the recipe's two tables."""
        if (id(table), name) not in self._cache:
            self._cache[id(table), name] = cell_hashes(table[name])
        return self._cache[id(table), name]


class _RecordPairs(NamedTuple):
    """Pairs of records that share a key, by their places counted back from the table's end."""

    one: np.ndarray
    other: np.ndarray


def search(hashes: ColumnHashes, keys: list[str], targets: list[str]) -> list[Dependency]:
    """Return the dependencies of any of the `targets` on a key of one or two columns.

    Targets are screened on pairs of records that share a key, and only those that pass are counted.
    """
    least_kappa = _SCREENING_KAPPA if len(keys) == 1 else _SCREENING_KAPPA_FOR_TWO
    pairs_by_table: dict[int, _RecordPairs] = {}
    dependencies = []
    for target in targets:
        if target in keys:
            continue
        table = hashes.recipe.longest_with([*keys, target])
        key_columns = [hashes.of(table, name) for name in keys]
        if id(table) not in pairs_by_table:
            pairs_by_table[id(table)] = _pairs_sharing_a_key(key_columns)
        values = hashes.of(table, target)
        if _passes_screening(values, pairs_by_table[id(table)], least_kappa):
            dependency = _fit(keys, table[target], _Votes.count(joint_hash(key_columns), values))
            if dependency:
                dependencies.append(dependency)
    return dependencies


def _pairs_sharing_a_key(key_columns: list[np.ndarray]) -> _RecordPairs:
    """Return an even sample of pairs with one key, among the newest records."""
    rows = _SCREENED_ROWS if len(key_columns) == 1 else _SCREENED_ROWS_FOR_TWO
    keys = joint_hash([column[-rows:] for column in key_columns])
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero((np.diff(keys[order]) == 0) & (keys[order][1:] != BLANK))
    starts = starts[:: len(starts) // _SCREENED_PAIRS + 1]
    return _RecordPairs(order[starts] - len(keys), order[starts + 1] - len(keys))


def _passes_screening(values: np.ndarray, pairs: _RecordPairs, least_kappa: float) -> bool:
    """Return True if the pairs agree in these `values` beyond chance, by Cohen's kappa."""
    one, other = values[pairs.one], values[pairs.other]
    both_filled = (one != BLANK) & (other != BLANK)
    one, other = one[both_filled], other[both_filled]
    if len(one) < _FEWEST_RECORDS / 2:
        return False
    agreement = np.mean(one == other)
    if agreement <= least_kappa:
        return False
    chance = np.mean(one == np.random.default_rng(0).permutation(other))
    return bool(agreement - chance > least_kappa * (1 - chance))


class _Pairs(NamedTuple):
    """Each key and value that occur together: by key, and within a key the commonest first."""

    group: np.ndarray  # the key's place in `_Groups`
    level: np.ndarray  # the value's place in `_Votes.values`
    records: np.ndarray  # how many have both
    is_top: np.ndarray  # True for the first pair of each key


class _Groups(NamedTuple):
    """The records of each key that has a value in any of them, sorted by key."""

    key: np.ndarray
    level: np.ndarray  # the place of its commonest value in `_Votes.values`
    first_row: np.ndarray  # that has this value
    top: np.ndarray  # the records with this value
    runner_up: np.ndarray  # those with the next commonest
    filled: np.ndarray  # those with any value
    size: np.ndarray  # all of them


@dataclass
class _Votes:
    """How often each value occurs with each key. `values` has their hashes, sorted."""

    pairs: _Pairs
    groups: _Groups
    values: np.ndarray

    @classmethod
    def count(cls, keys: np.ndarray, values: np.ndarray) -> "_Votes":
        """Count the votes of records with these hashes. One without a key has none."""
        key_codes, distinct_keys = pd.factorize(keys, sort=True)
        levels, distinct_values = pd.factorize(values, sort=True)
        rows = np.flatnonzero((keys != BLANK) & (values != BLANK))
        pair_of_row, pair_codes = pd.factorize(
            key_codes[rows] * len(distinct_values) + levels[rows]
        )
        counts = np.bincount(pair_of_row)
        first_rows = np.full(len(counts), len(keys))
        np.minimum.at(first_rows, pair_of_row, rows)

        key_of_pair, level = np.divmod(pair_codes, len(distinct_values))
        order = np.lexsort((level, -counts, key_of_pair))
        key_of_pair, level, counts = key_of_pair[order], level[order], counts[order]
        is_top = np.diff(key_of_pair, prepend=-1) != 0
        pairs = _Pairs(is_top.cumsum() - 1, level, counts, is_top)
        next_counts = np.append(np.where(is_top, 0, counts)[1:], 0)
        groups = _Groups(
            key=distinct_keys[key_of_pair[is_top]],
            level=level[is_top],
            first_row=first_rows[order][is_top],
            top=counts[is_top],
            runner_up=next_counts[is_top],
            filled=np.bincount(pairs.group, counts).astype(int),
            size=np.bincount(key_codes)[key_of_pair[is_top]],
        )
        return cls(pairs, groups, distinct_values)

    @property
    def value_counts(self) -> np.ndarray:
        """The votes for each of `values`."""
        return np.bincount(self.pairs.level, self.pairs.records, len(self.values))


class _Strength(NamedTuple):
    """How well a dependency holds. `Dependency` describes `accuracy` and `loose`.

    Attributes:
        error_rate: The share of records that differ from their group's commonest value.
        tight: True if it holds for nearly all records, far beyond chance.
    """

    accuracy: float
    error_rate: float
    tight: bool
    loose: bool


def _fit(keys: list[str], target: pd.Series, votes: _Votes) -> Dependency | None:
    """Return the dependency of the column `target` on `keys`, or None if there is none."""
    strength = _strength(votes)
    if strength is None:
        return None
    groups = votes.groups
    is_usable = (groups.top > len(keys)) & ~_disagrees_beyond_chance(groups)
    if strength.tight:
        is_usable &= ~_has_two_values(groups, strength.error_rate, len(keys))
    if not is_usable.any():
        return None
    groups = _Groups(*(column[is_usable] for column in groups))
    return Dependency(
        keys=keys,
        target=str(target.name),
        kind=kind_of(target),
        accuracy=float(strength.accuracy),
        strict=_is_strict(votes, strength),
        loose=strength.loose,
        established=_established_pairs(votes),
        groups=groups.key,
        usual=votes.values[groups.level],
        texts=[str(as_text(value)) for value in target.take(groups.first_row).tolist()],
        top=groups.top.astype(np.int32),
        runner_up=groups.runner_up.astype(np.int32),
        filled=groups.filled.astype(np.int32),
        size=groups.size.astype(np.int32),
    )


def _strength(votes: _Votes) -> _Strength | None:
    """Return how well the key gives the value, or None if it is a mere association.

    Errors strike all keys alike. An association holds for some keys, and not for others.
    """
    pairs, groups, value_counts = votes.pairs, votes.groups, votes.value_counts
    is_voting = groups.filled >= _SMALLEST_VOTING_GROUP
    top, filled = groups.top[is_voting], groups.filled[is_voting]
    commonest_share = value_counts.max() / value_counts.sum()
    if filled.sum() < _FEWEST_RECORDS or len(top) < 2 or commonest_share == 1:
        return None
    accuracy = (top - 1).sum() / (filled - 1).sum()
    error_rate = max(1 - top.sum() / filled.sum(), 1e-9)
    kappa = (accuracy - commonest_share) / (1 - commonest_share)

    # Pearson's dispersion of the errors, and the excess of keys with none: 1 and 0 if binomial.
    variances = filled * error_rate * (1 - error_rate)
    dispersion = np.mean((filled - top - error_rate * filled) ** 2 / variances)
    excess_purity = filled @ ((top == filled) - (1 - error_rate) ** filled) / filled.sum()
    strikes_alike = excess_purity <= _MOST_EXCESS_PURITY and dispersion <= _MOST_DISPERSION
    if kappa >= _TIGHT_KAPPA and (strikes_alike or error_rate < _HARDLY_ANY_ERRORS):
        return _Strength(accuracy, error_rate, tight=True, loose=False)
    if len(top) < _MANY_GROUPS or kappa < _LOOSE_KAPPA:
        return None

    # A true dependency in a dirty table: its errors are binomial, and scattered over many values.
    is_binomial = dispersion <= 1 + _DISPERSION_ERRORS * np.sqrt(2 / len(top))
    is_scattered = groups.runner_up.sum() <= groups.top.sum() / _SECOND_VALUE_ONE_IN
    if is_binomial and is_scattered and np.count_nonzero(value_counts) > 2:
        return _Strength(accuracy, error_rate, tight=False, loose=False)

    # An attribute of the key, from sources that disagree: its values occur with no other key.
    with_one_key = np.zeros(len(value_counts), int)
    np.maximum.at(with_one_key, pairs.level, pairs.records)
    repeats, repeats_with_one_key = ((n - 1).clip(0).sum() for n in (value_counts, with_one_key))
    is_specific = repeats_with_one_key >= _SPECIFIC_SHARE * repeats
    if strikes_alike and is_specific:
        return _Strength(accuracy, error_rate, tight=False, loose=True)
    return None


def _disagrees_beyond_chance(groups: _Groups) -> np.ndarray:
    """Return True for each key with far more other values or blanks than the other keys have.

    Such a key gives no value. It is shared by several things, as the name `0` or `various` is.
    """
    differing, sizes = groups.size - groups.top, groups.size
    repeated = sizes > 1
    # By the rule of succession, on the records of the other keys.
    rates = (differing[repeated].sum() - differing + 1) / (sizes[repeated].sum() - sizes + 2)
    is_beyond_chance = bdtrc(differing - 1, sizes, rates.clip(0, 1)) < _SECOND_VALUE_BY_CHANCE
    return is_beyond_chance & (groups.top < _CLEAR_MAJORITY * sizes)


def _has_two_values(groups: _Groups, error_rate: float, key_columns: int) -> np.ndarray:
    """Return True for each group whose other values are its own, and no errors at this rate."""
    top, runner_up, filled = groups.top, groups.runner_up, groups.filled
    is_beyond_chance = bdtrc(runner_up - 1, filled, error_rate) < _SECOND_VALUE_BY_CHANCE
    has_rival = is_beyond_chance & (_SECOND_VALUE_ONE_IN * runner_up > top)
    lacks_majority = ((key_columns > 1) | (runner_up > 2)) & (top < _CLEAR_MAJORITY * filled)
    return has_rival | lacks_majority


def _is_strict(votes: _Votes, strength: _Strength) -> bool:
    """Return True if a value that differs from its key's is a mistake, and no true exception."""
    pairs, groups = votes.pairs, votes.groups
    # An aircraft leaves from its usual airport, or else from one of the few others.
    among_usual = pairs.records[np.isin(pairs.level, groups.level)].sum()
    if len(np.unique(groups.level)) <= FEW_VALUES and groups.top.sum() < HABIT * among_usual:
        return False
    return strength.loose or not _exceptions_recur(votes, strength.error_rate)


def _exceptions_recur(votes: _Votes, error_rate: float) -> bool:
    """Return True if exceptions come again more than mistakes would, which scatter at random."""
    pairs, groups = votes.pairs, votes.groups
    is_exception = ~pairs.is_top & np.isin(pairs.level, groups.level)
    exceptions = _Pairs(*(column[is_exception] for column in pairs))
    value_shares = votes.value_counts / pairs.records.sum()
    mistakes_in_group = error_rate * groups.filled[exceptions.group]
    expected_repeats = mistakes_in_group * value_shares[exceptions.level]
    by_chance = (1 - np.exp(-expected_repeats)).sum()  # Poisson's chance of at least one
    excess = (exceptions.records > 1).sum() - by_chance
    return bool(excess >= max(_RECURRING_SHARE * is_exception.sum(), _FEWEST_RECURRING))


def _established_pairs(votes: _Votes) -> np.ndarray:
    """Return the hashes of the pairs of a key and a second value that is too common to be wrong."""
    pairs, groups = votes.pairs, votes.groups
    least = np.maximum(_ESTABLISHED, _ESTABLISHED_SHARE * groups.filled[pairs.group])
    is_established = ~pairs.is_top & (pairs.records >= least)
    keys, values = groups.key[pairs.group], votes.values[pairs.level]
    return joint_hash([keys[is_established], values[is_established]])
