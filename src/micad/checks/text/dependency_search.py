"""Finding which keys give which values, in a reference that has errors of its own."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from micad.checks.base import Batch
from micad.core.encoding import cell_hashes, scramble
from micad.core.plain import stored
from micad.core.variables import kind_of
from micad.schemas.findings import as_text
from micad.schemas.recipe import Recipe

_SCREENED_ROWS, _SCREENED_PAIRS = 100_000, 3000
_PAIRED_ROWS = 20_000
FEWEST_RECORDS = 30
_MANY_GROUPS, _FEW_VALUES = 20, 10
_ESTABLISHED, _ESTABLISHED_SHARE = 20, 0.05  # of a key's records, for a second value that is true
HABIT = 0.97  # the accuracy under which a party's usual account, or a usual price, is no rule
_FILLED = 0.6


@stored
class Dependency:
    """For each of the sorted `groups`, the hashes of a key: its commonest value of `target`.

    `top` counts that value, `runner_up` the next, and `size` the group's records, blanks too.
    One that is not `strict` has true exceptions, as a street that lies in two districts is.
    A `loose` one holds too seldom to be believed without a tight one on its key.
    """

    keys: list[str]
    target: str
    kind: str
    accuracy: float
    strict: bool
    loose: bool
    groups: np.ndarray
    usual: np.ndarray
    texts: list[str]
    established: np.ndarray  # the hashes of further pairs of key and value, as of a head's deputy
    top: np.ndarray
    runner_up: np.ndarray
    filled: np.ndarray
    size: np.ndarray

    def test(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each record's group, and where it agrees with that group and where it differs."""
        key, value = _key([batch.hashes(name) for name in self.keys]), batch.hashes(self.target)
        group = np.minimum(self.groups.searchsorted(key), len(self.groups) - 1)
        known = self.groups[group] == key
        agrees = known & (self.usual[group] == value)
        # A value is expected where the column is mostly filled, or else this key's records are.
        usually = self.filled.sum() / self.size.sum()
        expected = np.maximum(
            usually * (4 * self.filled > self.size), (self.filled + 5 * usually) / (self.size + 5)
        )
        differs = known & ~agrees & ((value != 0) | (expected[group] > _FILLED))
        differs[differs] = ~np.isin(_key([key[differs], value[differs]]), self.established)
        return group, agrees, differs

    def certainty(self, group: np.ndarray) -> np.ndarray:
        """P(the commonest value is the true one, not the runner-up), by the difference in votes.

        Each vote multiplies the odds by accuracy / (1 - accuracy), but errors are copied, so a
        lead counts as its root.
        """
        odds = np.clip(self.accuracy / (1.001 - self.accuracy), 2, 50)
        return 1 / (1 + odds ** -np.sqrt(self.top[group] - self.runner_up[group]))

    def expected(self, group: int) -> Any:
        text = self.texts[group]
        return {"number": float, "date": pd.Timestamp}.get(self.kind, str)(text)


class Hashes:
    """The hashes of a recipe's columns, in all of its records that have them."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self._known = recipe, dict[tuple[int, str], np.ndarray]()

    def of(self, table: pd.DataFrame, name: str) -> np.ndarray:
        if (id(table), name) not in self._known:
            self._known[id(table), name] = cell_hashes(table[name])
        return self._known[id(table), name]


def _key(hashes: list[np.ndarray]) -> np.ndarray:
    """One hash for several columns, and 0 where any is blank."""
    if len(hashes) == 1:
        return hashes[0]
    return np.where(
        (hashes[0] == 0) | (hashes[1] == 0), np.uint64(0), scramble(hashes[0]) ^ hashes[1]
    )


def search(hashes: Hashes, keys: list[str], targets: list[str]) -> list[Dependency]:
    """Screen the targets on pairs of records that share a key, and count only those that pass."""
    found, pairs = [], dict[int, tuple[np.ndarray, np.ndarray]]()
    for target in (name for name in targets if name not in keys):
        table = hashes.recipe.longest_with([*keys, target])
        if id(table) not in pairs:
            rows = _SCREENED_ROWS if len(keys) == 1 else _PAIRED_ROWS
            key = _key([hashes.of(table, name)[-rows:] for name in keys])
            order = np.argsort(key, kind="stable")
            same = np.flatnonzero((np.diff(key[order]) == 0) & (key[order][1:] != 0))
            same = same[:: len(same) // _SCREENED_PAIRS + 1]
            pairs[id(table)] = order[same] - len(key), order[same + 1] - len(key)
        one, other = (hashes.of(table, target)[rows] for rows in pairs[id(table)])
        one, other = (each[(one != 0) & (other != 0)] for each in (one, other))
        agreement, needed = (one == other).sum() / max(len(one), 1), 0.2 if len(keys) == 1 else 0.8
        if len(one) < FEWEST_RECORDS / 2 or agreement <= needed:
            continue
        chance = np.mean(one == np.random.default_rng(0).permutation(other))
        if agreement - chance > needed * (1 - chance):
            key = _key([hashes.of(table, name) for name in keys])
            found.append(_fit(keys, table[target], key, hashes.of(table, target)))
    return [each for each in found if each]


def _fit(
    keys: list[str], target: pd.Series, key: np.ndarray, value: np.ndarray
) -> Dependency | None:
    """Errors strike all keys alike. A mere association holds for some keys, and not for others."""
    table = pd.DataFrame({"key": key, "value": value, "row": np.arange(len(key))})[key != 0]
    pairs = table[table["value"] != 0].groupby(["key", "value"])["row"].agg(["size", "min"])
    pairs = pairs.sort_values("size", ascending=False, kind="stable").reset_index()
    by_key = pairs.groupby("key")
    groups = by_key.head(1).set_index("key").sort_index()
    groups["filled"], groups["records"] = by_key["size"].sum(), table["key"].value_counts()
    groups["next"] = by_key.nth(1).set_index("key")["size"].reindex(groups.index, fill_value=0)
    top, filled = (groups[name][groups["filled"] >= 3].to_numpy() for name in ("size", "filled"))
    by_value = pairs.groupby("value")["size"]
    baseline = by_value.sum().max() / pairs["size"].sum()
    if filled.sum() < FEWEST_RECORDS or len(top) < 2 or baseline == 1:
        return None
    accuracy, errors = (top - 1).sum() / (filled - 1).sum(), max(1 - top.sum() / filled.sum(), 1e-9)
    kappa = (accuracy - baseline) / (1 - baseline)
    # Pearson's dispersion of the errors, and the excess of keys with none: 1 and 0 if binomial.
    dispersion = np.mean((filled - top - errors * filled) ** 2 / (filled * errors * (1 - errors)))
    too_pure = filled @ ((top == filled) - (1 - errors) ** filled) / filled.sum()
    alike = too_pure <= 0.15 and dispersion <= 4
    many = len(top) >= _MANY_GROUPS and kappa >= 0.5
    tight = kappa >= 0.9 and (alike or errors < 0.002)
    binomial = many and dispersion <= 1 + 3 * np.sqrt(2 / len(top)) and by_value.ngroups > 2
    scattered = groups["next"].sum() <= groups["size"].sum() / 4
    # An attribute of the key, from sources that disagree: its values occur with no other key.
    specific = (by_value.max() - 1).sum() >= 0.75 * (by_value.sum() - 1).sum()
    if not (tight or (binomial and scattered) or (many and alike and specific)):
        return None
    # A second value that errors at this rate cannot explain is that key's own.
    mixed = (bdtrc(groups["next"] - 1, groups["filled"], errors) < 1e-3) & (
        4 * groups["next"] > groups["size"]
    )
    loose = not (tight or (binomial and scattered))
    strict = loose or not _has_true_exceptions(pairs, groups, errors)
    # An aircraft leaves from its usual airport, or else from one of the few others.
    among_usual = pairs["size"][pairs["value"].isin(groups["value"])].sum()
    if groups["value"].nunique() <= _FEW_VALUES and groups["size"].sum() < HABIT * among_usual:
        strict = False
    mixed |= ((len(keys) > 1) | (groups["next"] > 2)) & (groups["size"] < 0.75 * groups["filled"])
    groups = groups[(groups["size"] > len(keys)) & ~(mixed & tight)]
    if groups.empty:
        return None
    often = pairs[(pairs["size"] >= _ESTABLISHED) & pairs.duplicated("key")]
    often = often[often["size"] >= _ESTABLISHED_SHARE * by_key["size"].sum()[often["key"]].array]
    return Dependency(
        keys,
        str(target.name),
        kind_of(target),
        float(accuracy),
        strict,
        loose,
        groups.index.to_numpy(np.uint64),
        groups["value"].to_numpy(np.uint64),
        [str(as_text(each)) for each in target.take(groups["min"]).tolist()],
        _key([often["key"].to_numpy(np.uint64), often["value"].to_numpy(np.uint64)]),
        *(groups[name].to_numpy(np.int32) for name in ("size", "next", "filled", "records")),
    )


def _has_true_exceptions(pairs: pd.DataFrame, groups: pd.DataFrame, errors: float) -> bool:
    """Mistakes scatter over the other keys' values, whereas a true exception comes again."""
    odd = pairs[pairs["value"].to_numpy() != groups["value"][pairs["key"]].to_numpy()]
    odd = odd[odd["value"].isin(groups["value"])]
    shares = pairs.groupby("value")["size"].sum() / pairs["size"].sum()
    rates = errors * groups["filled"][odd["key"]].to_numpy() * shares[odd["value"]].to_numpy()
    again, by_chance = (odd["size"] > 1).sum(), (1 - np.exp(-rates)).sum()
    return bool(again - by_chance >= max(0.15 * len(odd), 2.5))
