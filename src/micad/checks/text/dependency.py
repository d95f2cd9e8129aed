"""Approximate functional dependencies: postcode gives city, flight gives time."""

from collections import Counter
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, Reference, Roles, findings, joined
from micad.checks.text.columns import checked_columns
from micad.checks.text.dependency_search import HABIT, ColumnHashes, search
from micad.checks.text.dependency_table import BLANK, Agreement, Dependency
from micad.checks.text.slips import is_slip
from micad.core.plain import stored
from micad.data.amount_roles import is_money
from micad.data.party_roles import party_details
from micad.schemas.columns import match_key
from micad.schemas.facts import BrokenDependency

# These two bound the time.
_PAIRED_KEYS = 8  # the first categories, whose pairs are tried as keys
_MOST_KEYS = 3  # for one target

# The rest were chosen on the tuning tables.
_TIGHT_ACCURACY = 0.9  # of a dependency that shows its key to be a true key
_PAIR_ACCURACY = 0.95  # needed of a key of two columns, since many pairs are tried
# Against so many records that agree, and so many times the next value, no exception is believed.
_OVERWHELMING_RECORDS, _OVERWHELMING_FACTOR = 30, 10
_LOUD = 0.5  # of the threshold: the contribution from which MICAD's blame is heeded
_ACCOUNTED_FOR = 0  # MICAD's evidence, under which a value is likelier true than mistaken
# The chance that the key's value is the right one for a cell that holds another true-looking value.
# On real tables such a cell is as often a true exception, so a person has to decide.
_MAY_BE_AN_EXCEPTION = 0.5
_ESTABLISHED_REPEATS = 3  # of a second value with one key, from which it is a spelling in use
_BLANK_EVIDENCE = 1  # more for a blank, which no wrong key explains


@stored
class Dependencies(Check):
    """Finds values that differ from what their key gives, or are blank where it gives one.

    Attributes:
        dependencies: The most accurate first.
    """

    name = "dependency"

    dependencies: list[Dependency]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Search for the columns that one category gives, and then for those that two give."""
        keys, targets = _keys_and_targets(reference)
        hashes = ColumnHashes(reference.recipe)
        dependencies = _on_single_keys(hashes, keys, targets)
        explained = {dependency.target for dependency in dependencies}
        unexplained = [name for name in targets if name not in explained]
        for pair in combinations(keys[:_PAIRED_KEYS], 2):
            for dependency in search(hashes, list(pair), unexplained):
                if dependency.accuracy >= _PAIR_ACCURACY:
                    dependencies.append(dependency)
        rules = [rule for rule in dependencies if not _is_a_habit(rule, reference.roles)]
        return cls(_best_for_each_target(rules))

    def run(self, batch: Batch) -> Outcome:
        """Return a finding for each value that the best key known for it speaks against."""
        tests = [(dependency, dependency.test(batch)) for dependency in self.dependencies]
        support = _net_support(batch, tests)
        tables = []
        # A target's better keys come first, and have the last word on the records that they know.
        settled: dict[str, np.ndarray] = {}
        for dependency, agreement in tests:
            is_settled = settled.get(dependency.target, np.zeros(len(batch.records), bool))
            rows = np.flatnonzero(agreement.differs & ~is_settled)
            settled[dependency.target] = is_settled | agreement.agrees | agreement.differs
            if len(rows):
                key_support = np.min([support[name][rows] for name in dependency.keys], axis=0)
                key_lead = key_support - support[dependency.target][rows]
                groups = agreement.groups[rows]
                tables.append(_differences(batch, dependency, rows, groups, key_lead))
        return Outcome(joined(tables))


def _keys_and_targets(reference: Reference) -> tuple[list[str], list[str]]:
    """Return the columns that may be keys, and those that a key may give."""
    recipe, table = reference.recipe, reference.recipe.reference
    categories = checked_columns(recipe, ("category",))
    recurring = [
        name
        for name in checked_columns(recipe, ("number", "date"))
        if table[name].nunique() < len(table) / 2
    ]
    # A change in a party's own details is a matter for its history, and never for a repair.
    details = party_details(recipe, reference.roles)
    keys = [name for name in categories if name not in details]
    return keys, keys + [name for name in recurring if name not in details]


def _on_single_keys(hashes: ColumnHashes, keys: list[str], targets: list[str]) -> list[Dependency]:
    """Return the dependencies on one column. A loose one needs a tight one on the same key."""
    dependencies = []
    for key in keys:
        on_key = search(hashes, [key], targets)
        is_true_key = any(
            dependency.accuracy >= _TIGHT_ACCURACY and not dependency.loose for dependency in on_key
        )
        dependencies += [dependency for dependency in on_key if is_true_key or not dependency.loose]
    return dependencies


def _is_a_habit(dependency: Dependency, roles: Roles) -> bool:
    """Return True for a usual price or a party's usual account, which is no rule.

    Goods go on sale, and a supplier is booked to other accounts. MICAD still weighs these.
    """
    is_on_party = roles.is_ledger and dependency.keys == [roles.entity]
    is_booking = is_on_party and dependency.kind == "category"
    return dependency.accuracy < HABIT and (_gives_money(dependency) or is_booking)


def _gives_money(dependency: Dependency) -> bool:
    """Return True if the dependency's target is an amount of money."""
    return dependency.kind == "number" and is_money(dependency.target)


def _best_for_each_target(dependencies: list[Dependency]) -> list[Dependency]:
    """Return each target's most accurate few; among nearly equal ones, the shorter key first."""
    ranked = sorted(dependencies, key=lambda rule: (-round(rule.accuracy, 3), len(rule.keys)))
    best = []
    counts: Counter[str] = Counter()
    for dependency in ranked:
        counts[dependency.target] += 1
        if counts[dependency.target] <= _MOST_KEYS:
            best.append(dependency)
    return best


def _net_support(batch: Batch, tests: list[tuple[Dependency, Agreement]]) -> dict[str, np.ndarray]:
    """Return, by column, how many dependencies agree with each record, less how many differ."""
    support: dict[str, Any] = {}
    for dependency, agreement in tests:
        # A blank, or a value that no key has, cannot come of a wrong key.
        values = batch.hashes(dependency.target)[agreement.differs]
        against_key = agreement.differs.copy()
        against_key[agreement.differs] = np.isin(values, dependency.usual)
        for name in (*dependency.keys, dependency.target):
            against = agreement.differs if name == dependency.target else against_key
            support[name] = support.get(name, 0) + agreement.agrees - against
    return support


def _differences(
    batch: Batch, dependency: Dependency, rows: np.ndarray, groups: np.ndarray, key_lead: np.ndarray
) -> pd.DataFrame:
    """Return findings on those `rows` that break a dependency by their value, and not their key.

    Args:
        groups: The place of each one's key in the dependency.
        key_lead: How much more support the other dependencies give its key than its value.
    """
    is_blank = batch.hashes(dependency.target)[rows] == BLANK
    is_fault = ~_key_is_blamed(batch, dependency, rows, key_lead) & (
        is_blank | _is_no_exception(batch, dependency, rows, groups)
    )
    rows, groups, is_blank = rows[is_fault], groups[is_fault], is_blank[is_fault]

    certainty = dependency.certainty(groups)
    evidence = STRONG + np.log(certainty / (1.001 - certainty)) + _BLANK_EVIDENCE * is_blank
    if not dependency.is_look_up and dependency.blank_share:
        # Among a few classes a blank is one more class, which is only as odd as it is rare.
        evidence[is_blank] = np.minimum(evidence[is_blank], -np.log(dependency.blank_share))
    facts = _facts(batch, dependency, rows, groups)
    is_slipped = _are_slips(batch, dependency, rows, facts)
    agreeing, runner_up = dependency.top[groups], dependency.runner_up[groups]
    is_slipped &= (runner_up < _ESTABLISHED_REPEATS) | (agreeing > _OVERWHELMING_FACTOR * runner_up)
    is_no_true_value = np.where(is_blank, dependency.is_look_up, is_slipped)
    by_succession = (agreeing + 1) / (agreeing + 2)  # that one more record has the key's value
    confidence = certainty * np.where(is_no_true_value, by_succession, _MAY_BE_AN_EXCEPTION)
    found = findings(
        np.where(is_blank, "missing", Dependencies.name).tolist(),
        rows,
        evidence,
        variable=dependency.target,
        expected=[broken.expected for broken in facts],
        confidence=np.nan if _gives_money(dependency) else confidence,
        facts=facts,
    )
    if dependency.kind != "date":
        return found
    # A system stamps the lines of one document one after the other.
    gaps = [pd.Timestamp(broken.value) - pd.Timestamp(broken.expected) for broken in facts]
    return found[~(abs(pd.TimedeltaIndex(gaps)) < pd.Timedelta(minutes=1))]


def _are_slips(
    batch: Batch, dependency: Dependency, rows: np.ndarray, facts: list[BrokenDependency]
) -> np.ndarray:
    """Return True for each value that no key gives, and that is a slip from the expected one."""
    is_established = np.isin(batch.hashes(dependency.target)[rows], dependency.usual)
    is_close = [
        isinstance(broken.value, str)
        and is_slip(match_key(broken.value), match_key(broken.expected))
        for broken in facts
    ]
    return ~is_established & np.array(is_close, bool)


def _key_is_blamed(
    batch: Batch, dependency: Dependency, rows: np.ndarray, key_lead: np.ndarray
) -> np.ndarray:
    """Return True for each record whose key is likelier to be wrong than its value.

    The other dependencies tell, and failing them MICAD.
    """
    no_key_gives_it = ~np.isin(batch.hashes(dependency.target)[rows], dependency.usual)
    judgement = batch.judgement
    blamed = batch.variable_names[batch.top_variables(rows)]
    is_loud = judgement.contributions[:, rows].max(axis=0) > _LOUD * batch.threshold
    target_place = batch.expectations.places.get(dependency.target)
    value_is_rival = judgement.rival[rows] == target_place
    micad_blames_key = is_loud & np.isin(blamed, dependency.keys) & ~value_is_rival
    is_vouched_for = no_key_gives_it | (key_lead > 0)
    return ~is_vouched_for & ((key_lead < 0) | micad_blames_key)


def _is_no_exception(
    batch: Batch, dependency: Dependency, rows: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return True for each differing value that is unlikely to be a true exception."""
    top, runner_up = dependency.top[groups], dependency.runner_up[groups]
    is_overwhelming = (top >= _OVERWHELMING_RECORDS) & (top > _OVERWHELMING_FACTOR * runner_up)
    is_fault = (top > runner_up) & (dependency.strict | is_overwhelming)
    place = batch.expectations.places.get(dependency.target)
    if dependency.kind == "number" and place is not None:
        # An employee's usual pay is no rule, where the hours account for another.
        is_fault &= batch.judgement.evidence[place, rows] > _ACCOUNTED_FOR
    return is_fault


def _facts(
    batch: Batch, dependency: Dependency, rows: np.ndarray, groups: np.ndarray
) -> list[BrokenDependency]:
    """Return the facts of the findings on `rows`, whose keys are at the places `groups`."""
    values = batch.expectations.values(dependency.target, rows)
    keys = batch.named_values(rows.tolist(), [dependency.keys] * len(rows))
    return [
        BrokenDependency(
            dependency.target,
            value,
            dependency.expected(group),
            key,
            agreeing=int(dependency.top[group]),
            records=int(dependency.size[group]),
        )
        for value, key, group in zip(values, keys, groups, strict=True)
    ]
