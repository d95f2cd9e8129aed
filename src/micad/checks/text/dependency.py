"""Approximate functional dependencies: postcode gives city, flight gives time."""

from itertools import combinations, compress
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, Reference, findings, joined
from micad.checks.money.roles import is_money, party_details
from micad.checks.text.columns import text_columns
from micad.checks.text.dependency_search import FEWEST_RECORDS, HABIT, Dependency, Hashes, search
from micad.checks.value import top_variables, values_in
from micad.core.plain import stored
from micad.core.wording import listing, show

_PAIRED_KEYS = 8
_COPIED = 0.25  # under an accuracy of 1 less this, even a clear majority is often wrong
_ACCOUNTED_FOR = 0  # MICAD's evidence, under which a value is likelier true than mistaken
_MOST_KEYS = 3  # for one target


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
        hashes = Hashes(recipe)
        found = [each for key in keys for each in search(hashes, [key], targets)]
        tight = {each.keys[0] for each in found if each.accuracy >= 0.9 and not each.loose}
        found = [each for each in found if not each.loose or each.keys[0] in tight]
        left = [name for name in targets if name not in {each.target for each in found}]
        for pair in combinations(keys[:_PAIRED_KEYS], 2):
            found += [each for each in search(hashes, list(pair), left) if each.accuracy >= 0.95]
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
    return each.accuracy < HABIT and (priced or (each.keys == party and each.kind == "category"))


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
    overwhelming = (each.top >= FEWEST_RECORDS) & (each.top > 10 * each.runner_up)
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
