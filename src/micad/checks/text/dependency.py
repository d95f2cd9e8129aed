"""Approximate functional dependencies: postcode gives city, flight gives time."""

from itertools import combinations, compress
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from micad.checks.base import STRONG, Batch, Check, Outcome, Reference, findings, joined
from micad.checks.money.roles import is_money, party_details
from micad.checks.text.columns import text_columns
from micad.checks.value import top_variables, values_in
from micad.core.encoding import cell_hashes, scramble
from micad.core.plain import stored
from micad.core.variables import kind_of
from micad.core.wording import listing, show
from micad.schemas.findings import as_text
from micad.schemas.recipe import Recipe

_SCREENED_ROWS, _SCREENED_PAIRS = 100_000, 3000
_PAIRED_KEYS, _PAIRED_ROWS = 8, 20_000
_FEWEST_RECORDS = 30
_MANY_GROUPS, _FEW_VALUES = 20, 10
_ESTABLISHED, _ESTABLISHED_SHARE = 20, 0.05  # of a key's records, for a second value that is true
_HABIT = 0.97  # the accuracy under which a party's usual account, or a usual price, is no rule
_FILLED = 0.6
_COPIED = 0.25  # under an accuracy of 1 less this, even a clear majority is often wrong
_ACCOUNTED_FOR = 0  # MICAD's evidence, under which a value is likelier true than mistaken
_MOST_KEYS = 3  # for one target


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
    top: np.ndarray
    runner_up: np.ndarray
    filled: np.ndarray
    size: np.ndarray
    established: np.ndarray  # the hashes of further pairs of key and value, as of a head's deputy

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


@stored
class Dependencies(Check):
    """A value that differs from what its key gives, or is blank where its key gives one."""

    name = "dependency"

    found: list[Dependency]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        recipe = reference.recipe
        keys = text_columns(recipe, ("category",))
        targets = keys + [
            name
            for name in text_columns(recipe, ("number", "date"))
            if recipe.reference[name].nunique() < len(recipe.reference) / 2
        ]
        # A change in a party's own details is a matter for its history, and never for a repair.
        details = party_details(recipe, reference.roles)
        targets = [name for name in targets if name not in details]
        keys = [name for name in keys if name not in details]
        hashes = _Hashes(recipe)
        found = [each for key in keys for each in _search(hashes, [key], targets)]
        tight = {each.keys[0] for each in found if each.accuracy >= 0.9 and not each.loose}
        found = [each for each in found if not each.loose or each.keys[0] in tight]
        left = [name for name in targets if name not in {each.target for each in found}]
        for pair in combinations(keys[:_PAIRED_KEYS], 2):
            found += [each for each in _search(hashes, list(pair), left) if each.accuracy >= 0.95]
        party = [reference.roles.entity] if reference.roles.is_ledger else None
        found = [each for each in found if not _is_a_habit(each, party)]
        found.sort(key=lambda each: (-round(each.accuracy, 3), len(each.keys)))
        best = pd.Series([each.target for each in found], dtype=object)
        return cls(list(compress(found, best.groupby(best).cumcount() < _MOST_KEYS)))

    def run(self, batch: Batch) -> Outcome:
        tests = [each.test(batch) for each in self.found]
        agreeing: dict[str, np.ndarray] = {}
        differing: dict[str, np.ndarray] = {}
        for each, (_, agrees, differs) in zip(self.found, tests, strict=True):
            # A blank, or a value that no key has, cannot come of a wrong key.
            values = batch.hashes(each.target)[differs]
            against_key = differs.copy()
            against_key[differs] = np.isin(values, each.usual)
            for name in (*each.keys, each.target):
                agreeing[name] = agreeing.get(name, 0) + agrees
                against = differs if name == each.target else against_key
                differing[name] = differing.get(name, 0) + against
        found, settled = [], dict[str, np.ndarray]()
        for place, (each, (group, agrees, differs)) in enumerate(
            zip(self.found, tests, strict=True)
        ):
            # A target's better keys come first, and have the last word.
            rows = np.flatnonzero(differs & ~settled.get(each.target, np.False_))
            settled[each.target] = settled.get(each.target, np.False_) | agrees | differs
            if len(rows):
                support = {n: (agreeing[n] - differing[n])[rows] for n in (*each.keys, each.target)}
                found.append(
                    _differences(batch, each, rows, group[rows], support).assign(low=place)
                )
        return Outcome(joined(found))

    def describe(self, batch: Batch, found: pd.DataFrame) -> pd.DataFrame:
        chosen = [self.found[int(place)] for place in found["low"]]
        values = values_in(batch, found["row"].tolist(), [[d.target, *d.keys] for d in chosen])
        messages = [
            f"{each.target} is {show(own.pop(each.target), each.target)}; expected "
            f"{show(expected, each.target)}, as in {others} with {listing(own)}"
            for each, own, expected, others in zip(
                chosen, values, found["expected"], found["message"], strict=True
            )
        ]
        return found.assign(message=messages, low=np.nan)


def _is_a_habit(each: Dependency, party: list[str | None] | None) -> bool:
    """Goods go on sale, and a supplier is booked to other accounts. MICAD still weighs these."""
    priced = each.kind == "number" and is_money(each.target)
    return each.accuracy < _HABIT and (priced or (each.keys == party and each.kind == "category"))


def _differences(
    batch: Batch,
    each: Dependency,
    rows: np.ndarray,
    group: np.ndarray,
    support: dict[str, np.ndarray],
) -> pd.DataFrame:
    """The key may be the wrong one. The other dependencies tell, and failing them MICAD."""
    value = batch.hashes(each.target)[rows]
    margin = np.min([support[name] for name in each.keys], axis=0) - support[each.target]
    names = np.array([variable.name for variable in batch.engine.variables], dtype=object)
    blamed = names[top_variables(batch, rows)]
    loud = batch.judgement.contributions[:, rows].max(axis=0) > batch.threshold / 2
    plain = ~np.isin(value, each.usual)
    in_doubt = batch.judgement.rival[rows] == batch.expectations.places.get(each.target, -2)
    kept = plain | (margin > 0) | ((margin == 0) & (in_doubt | ~loud | ~np.isin(blamed, each.keys)))
    overwhelming = (each.top >= _FEWEST_RECORDS) & (each.top > 10 * each.runner_up)
    kept &= (value == 0) | each.strict | overwhelming[group]
    kept &= (each.top > each.runner_up)[group] | (value == 0)
    if each.kind == "number" and each.target in batch.expectations.places:
        # An employee's usual pay is no rule, where the hours account for another.
        evidence = batch.judgement.evidence[batch.expectations.places[each.target], rows]
        kept &= (value == 0) | (evidence > _ACCOUNTED_FOR)
    sure = each.certainty(group)
    key_is_right = np.where(
        plain | (margin > 0), 0.99, np.where(loud & (blamed == each.target), 0.8, 0.5)
    )
    repairable = not (each.kind == "number" and is_money(each.target))
    found = findings(
        "dependency",
        rows,
        STRONG + np.log(sure / (1.001 - sure)) + (value == 0),
        variable=each.target,
        expected=[each.expected(k) for k in group],
        confidence=sure * key_is_right * min(each.accuracy + _COPIED, 1) if repairable else np.nan,
        message=[f"{each.top[k]:,} of the {each.size[k]:,} records" for k in group],
    )
    return found.assign(check=found["check"].mask(value == 0, "missing"))[kept]


class _Hashes:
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


def _search(hashes: _Hashes, keys: list[str], targets: list[str]) -> list[Dependency]:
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
        if len(one) < _FEWEST_RECORDS / 2 or agreement <= needed:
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
    if filled.sum() < _FEWEST_RECORDS or len(top) < 2 or baseline == 1:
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
    if groups["value"].nunique() <= _FEW_VALUES and groups["size"].sum() < _HABIT * among_usual:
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
        *(groups[name].to_numpy(np.int32) for name in ("size", "next", "filled", "records")),
        _key([often["key"].to_numpy(np.uint64), often["value"].to_numpy(np.uint64)]),
    )


def _has_true_exceptions(pairs: pd.DataFrame, groups: pd.DataFrame, errors: float) -> bool:
    """Mistakes scatter over the other keys' values, whereas a true exception comes again."""
    odd = pairs[pairs["value"].to_numpy() != groups["value"][pairs["key"]].to_numpy()]
    odd = odd[odd["value"].isin(groups["value"])]
    shares = pairs.groupby("value")["size"].sum() / pairs["size"].sum()
    rates = errors * groups["filled"][odd["key"]].to_numpy() * shares[odd["value"]].to_numpy()
    again, by_chance = (odd["size"] > 1).sum(), (1 - np.exp(-rates)).sum()
    return bool(again - by_chance >= max(0.15 * len(odd), 2.5))
