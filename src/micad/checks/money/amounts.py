"""Overpayments: how much likelier an amount is as an inflated one than as a true one.

Each way of inflating has a logistic model that tells true amounts from inflated copies of them
(noise-contrastive estimation), so its log odds are a log likelihood ratio. It is fitted forwards
in time: the last records of the reference are judged by the history before them, as a later batch
will be.
"""

from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from micad.checks.base import STRONG, Batch, Check, NotApplicable, Outcome, Reference, findings
from micad.checks.money.history_of_amounts import AmountHistory, Payments
from micad.checks.value import values_in
from micad.core.engine import NOBODY
from micad.core.plain import stored
from micad.core.space import mix
from micad.core.wording import Expectation, expectation, show, wrong_value

_FACTORS = (10, 100, 3)  # a slipped point, or two; and for any other excess, about threefold
_PRIORS = np.array([0.4, 0.3, 0.3])
_FEWEST_RECORDS = 300
_LATER = 0.3  # the share of the reference that stands for later batches
_MOST_LATER = 20_000
_AT_ONCE = 30_000  # records, whose features then fit the processor's cache
_MOST_PEERS = 4  # categories beside the party
_SHARE_OF_ALARMS = 0.75
_MONEY = 0.3  # weighted testing: the evidence needed falls by this for each e-fold of money
_CUTS = (STRONG - 2, STRONG + 3)  # so that it is no quota, and common errors do not hide


@stored
class Amount(Check):
    """`keys` are the party and its peers' categories. `cut` is the statistic that flags."""

    name = "amount"

    keys: list[str]
    amount: str
    date: str
    history: AmountHistory
    slopes: np.ndarray
    typical: float
    cut: float

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        recipe, roles = reference.recipe, reference.roles
        amount, date = str(roles.amount), str(roles.date)
        if not roles.is_ledger or not recipe.settings.weights.get(amount, 1):
            return None
        names = [each.name for each in reference.engine.variables]
        if amount in names and reference.engine.is_in_product(names.index(amount)):
            raise NotApplicable(f"'{amount}' is a product, whose factors are a closer check")
        table = recipe.longest_with(recipe.variables)
        table = table[table[amount].between(0.01, 1e12) & table[date].notna()]
        if len(table) < _FEWEST_RECORDS:
            raise NotApplicable(f"it needs {_FEWEST_RECORDS} payments to learn from")
        kinds = {each.name: each.kind for each in reference.engine.variables}
        peers = [n for n in kinds if kinds[n] == "category" and n != roles.entity]
        keys = [
            str(roles.entity),
            *_most_telling(table[-_MOST_LATER:], peers, amount, str(roles.entity)),
        ]
        payments = Payments.of(table, keys, amount, date)
        payments = payments.take(np.lexsort((payments.record, table[date].to_numpy())))
        split = int((1 - _LATER) * len(table))
        earlier = AmountHistory.fit(payments.take(np.arange(split)))
        later = payments.take(np.arange(split, len(table), (len(table) - split) // _MOST_LATER + 1))
        slopes = np.array([_contrast(earlier, later, factor) for factor in _FACTORS])
        self = cls(keys, amount, date, earlier, slopes, float(table[amount].mean()), 0.0)
        rate = _SHARE_OF_ALARMS * recipe.settings.false_alarm_rate
        shift = np.log(0.01 / recipe.settings.false_alarm_rate)  # the ranker's bar moves by this
        cut = np.quantile(self._statistic(later)[0], 1 - rate) - shift
        self.cut, self.history = float(np.clip(cut, *_CUTS)), AmountHistory.fit(payments)
        return self

    def run(self, batch: Batch) -> Outcome:
        records = batch.records
        rows = np.flatnonzero(records[self.amount].between(0.01, 1e12))
        payments = Payments.of(records.take(rows), self.keys, self.amount, self.date)
        statistic, factors = self._statistic(payments)
        evidence = STRONG + statistic - self.cut
        odd = np.flatnonzero(evidence > STRONG - 2)
        # A broken rule tells exactly what was due. One that holds vouches for nothing, since the
        # tax and the total of an inflated amount are inflated with it.
        place = batch.expectations.places.get(self.amount, NOBODY)
        broken = batch.engine.broken_rules(batch.raw[:, rows[odd]], place)
        odd = odd[~np.any([np.zeros(len(odd)), *broken.values()], axis=0)]
        stakes = payments.cents / 100 * (1 - 1 / factors)
        found = findings(
            self.name, rows[odd], evidence[odd], variable=self.amount, at_stake=stakes[odd]
        )
        return Outcome(found)

    def describe(self, batch: Batch, found: pd.DataFrame) -> pd.DataFrame:
        rows = found["row"].tolist()
        payments = Payments.of(batch.records.take(rows), self.keys, self.amount, self.date)
        source, counts, (middle, low, high, most) = self.history.usual(payments)
        amounts, messages = payments.cents / 100, []
        named = values_in(batch, rows, [self.keys] * len(rows))
        for k, values in enumerate(named):
            known = Expectation(self.amount, amounts[k], middle[k], low[k], high[k])
            key = self.keys[source[k]] if source[k] >= 0 else None
            peers = f"with {key} = {show(values[key], key)}" if key else "of the ledger"
            usual = f"the {counts[k]:,} other payments {peers}"
            new = (
                ""
                if source[k] == 0
                else f"; {self.keys[0]} {show(values[self.keys[0]])} has hardly any"
            )
            if amounts[k] > high[k]:
                said = f"expected {expectation(known)}, from {usual}"
                said += ", and none was so large" if amounts[k] > most[k] else ""
            else:  # it is its roundness, or a tenth of it that recurs, that stands out
                middle[k], low[k], high[k] = amounts[k] - found["at_stake"].iloc[k], np.nan, np.nan
                said = f"{show(round(middle[k], 2))} would be likelier among {usual}"
            messages.append(f"{self.amount} is {show(float(amounts[k]))}; {said}{new}")
        # The rest of a record can tell more than its party does, as a claim's injury and days do.
        cells = [(row, self.amount) for row in rows if self.amount in batch.expectations.places]
        for k, other in enumerate(batch.expectations.of(cells, context=True)):
            ranged = other.low and other.high and 0 < other.low <= other.high < amounts[k]
            if ranged and (other.high / other.low) ** 2 < high[k] / low[k]:
                messages[k] = wrong_value(other)
                middle[k], low[k], high[k] = other.expected, other.low, other.high
        middle = middle.round(2)
        return found.assign(
            message=messages,
            expected=middle.astype(object),
            low=low.round(2),
            high=high.round(2),
            at_stake=amounts - middle,
        )

    def _statistic(self, payments: Payments) -> tuple[np.ndarray, np.ndarray]:
        """log likelihood ratio + _MONEY x log(amount / mean amount), and the likeliest factor."""
        places = np.arange(len(payments.cents))
        weighted = np.empty((len(_FACTORS), len(places)))
        for some in np.array_split(places, len(places) // _AT_ONCE + 1):
            features = self.history.features(payments.take(some), _FACTORS)
            weighted[:, some] = list(map(mix, self.slopes, features))
        weighted += np.log(_PRIORS)[:, None]
        money = _MONEY * np.log(payments.cents / 100 / self.typical)
        return logsumexp(weighted, axis=0) + money, np.take(_FACTORS, weighted.argmax(axis=0))


def _contrast(history: AmountHistory, payments: Payments, factor: int) -> np.ndarray:
    """The slopes of a ridge logistic regression of inflated against true, by Newton's method."""
    factors = np.full(len(payments.cents), float(factor))
    if factor % 10:
        factors **= np.random.default_rng(0).uniform(0.5, 1.5, len(factors))
    inflated = payments.with_cents(np.rint(payments.cents * factors).astype(np.int64))
    x = np.hstack([np.array(history.features(each, [factor])[0]) for each in (payments, inflated)])
    y, slopes = np.repeat([0.0, 1.0], len(factors)), np.zeros(len(x))
    ridge = 5 * np.eye(len(x))
    for _ in range(12):
        p = expit(slopes @ x)
        slopes += np.linalg.solve((x * p * (1 - p)) @ x.T + ridge, x @ (y - p) - ridge @ slopes)
    return slopes


def _most_telling(table: pd.DataFrame, names: list[str], amount: str, party: str) -> list[str]:
    """The categories that explain most of the log amount's variance, but none twice over."""
    logs, merits, kept = np.log(table[amount]), {}, [party]
    for name in names:
        by_level = logs.groupby(table[name], dropna=False)
        others = (by_level.transform("sum") - logs + logs.mean()) / by_level.transform("size")
        merits[name] = 1 - ((logs - others) ** 2).mean() / max(logs.var(), 1e-9)
    for name in sorted(names, key=lambda name: -merits[name]):
        levels = table[name].nunique()
        repeats = any(
            len(table[[name, n]].drop_duplicates()) < 1.1 * min(levels, table[n].nunique())
            for n in kept
        )
        if merits[name] > 0.02 and not repeats and len(kept) <= _MOST_PEERS:
            kept.append(name)
    return kept[1:]
