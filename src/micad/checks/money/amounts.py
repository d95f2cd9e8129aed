"""Overpayments: how much likelier an amount is as an inflated one than as a true one.

Each way of inflating has a logistic model that tells true amounts from inflated copies of them
(noise-contrastive estimation), so its log odds are a log likelihood ratio. It is fitted forwards
in time: the last records of the reference are judged by the history before them, as a later batch
will be.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from micad.checks.base import (
    STRONG,
    Batch,
    CheckAcross,
    Level,
    NotApplicable,
    Outcome,
    Reference,
    Shuffle,
    findings,
    written,
)
from micad.checks.history import DATE
from micad.checks.money.book import LARGEST_AMOUNT
from micad.checks.money.history_of_amounts import AmountHistory, Payments, UsualAmounts
from micad.checks.money.standouts import FEWEST_PAYMENTS, PARTY, WORTH, gap_evidence, standouts
from micad.core.plain import stored
from micad.core.space import weighted_sum
from micad.data.money import Money
from micad.schemas.columns import KEY, ROW
from micad.schemas.facts import (
    AmountInflated,
    AmountStandsOut,
    AmountTooHigh,
    Expectation,
    Facts,
    PeerPayments,
)
from micad.schemas.findings import FAR_OFF
from micad.schemas.recipe import Recipe

_FACTORS = (10, 100, 3)  # a slipped point, or two; and for any other excess, about threefold
_FACTOR_PRIORS = np.array([0.4, 0.3, 0.3])  # an assumption about how amounts are inflated
_EXCESS_POWERS = (0.5, 1.5)  # any other excess is its factor to a power in this range
_FAR_OFF = min(_FACTORS)  # times the expected amount
_SMALLEST_AMOUNT = 0.01
_DEFAULT_RATE = 0.01  # the false_alarm_rate at which STRONG evidence flags a record

_MOST_LATER = 20_000  # records from which the models are fitted; it bounds the time
_AT_ONCE = 30_000  # records, whose features then fit the processor's cache
_NEWTON_STEPS = 12

# These were chosen on the tuning tables.
_FEWEST_RECORDS = 300
_LATER_SHARE = 0.3  # of the reference, which stands for later batches
_RIDGE = 5
_FEW_BLANKS = 0.01  # the share of records without a party up to which those are slips
_MOST_PEER_KEYS = 4  # categories beside the party
_LEAST_EXPLAINED = 0.02  # the share of the log amount's variance that such a category explains
_SAME_CATEGORY = 1.1  # two are the same if their pairs are fewer than this times the levels of one
_SHARE_OF_ALARMS = 0.75  # of the false-alarm rate, which this check may spend
_MONEY_WEIGHT = 0.3  # weighted testing: the evidence needed falls by this for each e-fold of money
_CUT_BOUNDS = (STRONG - 2, STRONG + 3)  # so that the cut is no quota, and common errors do not hide
_LEAST_EVIDENCE = STRONG - 2  # of a finding; a weaker one would add next to no points
_TAIL_DISCOUNT = 5  # of the evidence from the gap alone, since a party's other goods cost more

# Further columns that are collected of each payment.
_SCALE, _NAME, _SIGN, _GROUP = "scale", "name", "sign", "group"


class _Description(NamedTuple):
    """What a finding says of an amount. The range is NaN where it would hold the amount."""

    facts: Facts
    expected: float
    low: float
    high: float


@stored
class Amount(CheckAcross):
    """Finds the payments that look inflated, beside those of their party and its peers.

    Each record is judged against the reference. Those that also lie far above all their party's
    other payments, in the batch and its history, are `likely`.

    Attributes:
        keys: The party's column, or else the account's, and then
            the categories whose records are its peers.
        money: How the amounts are written.
        date: The column of dates, if there is one.
        party_name: The column by which a party is shown.
        history: The reference's payments.
        unknown_parties: True if a record without a party is judged too, by its peers. Where many
            have none, they are another kind of record, such as transfers.
        slopes: Of the logistic models, shaped (factors, features).
        mean_amount: That of the reference.
        cut: The statistic that is STRONG evidence.
    """

    name = "amount"
    remembers = True

    keys: list[str]
    money: Money
    date: str | None
    party_name: str
    history: AmountHistory
    unknown_parties: bool
    slopes: np.ndarray
    mean_amount: float
    cut: float = 0.0

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Fit the models and their cut. Return None without money, and parties or accounts.

        Raises:
            NotApplicable: If the amount is a product of other columns, or payments are too few.
        """
        settings, roles = reference.recipe.settings, reference.roles
        # A journal's accounts have a check of their own, which knows the two sides.
        party = roles.entity or (None if roles.record == "journal line" else roles.account)
        money, date = roles.money, roles.date
        if not (party and money) or money.is_product:
            return None
        if not all(
            settings.weights.get(name, 1) for name in (roles.amount, *money.amount_columns) if name
        ):
            return None
        unknown_parties = bool(reference.recipe.reference[party].isna().mean() < _FEW_BLANKS)
        table = _payments_to_learn_from(reference, party, money, unknown_parties)
        amounts = money.paid(table)
        categories = [
            variable.name
            for variable in reference.engine.variables
            if variable.kind == "category" and variable.name not in (party, money.sign)
        ]
        logs = pd.Series(np.log(amounts.comparable), table.index)[-_MOST_LATER:]
        keys = [party, *_peer_keys(table[-_MOST_LATER:], categories, logs, party)]
        payments = Payments.of(table, keys, amounts, date)
        times = table[date].to_numpy() if date else np.zeros(len(table))
        payments = payments.take(np.lexsort((payments.record, times)))

        split = int((1 - _LATER_SHARE) * len(table))
        earlier = AmountHistory.fit(payments.take(np.arange(split)))
        step = (len(table) - split) // _MOST_LATER + 1
        later = payments.take(np.arange(split, len(table), step))
        slopes = np.array([_fit_slopes(earlier, later, factor) for factor in _FACTORS])

        check = cls(
            keys,
            money,
            date,
            (roles.entity and roles.entity_name) or party,
            earlier,
            unknown_parties,
            slopes,
            float(amounts.comparable.mean()),
        )
        check.cut = check._cut_for(later, settings.false_alarm_rate)
        check.history = AmountHistory.fit(payments)
        return check

    @property
    def amount(self) -> str:
        """The column in which an ordinary payment's amount is written."""
        return self.money.amount_columns[0]

    def run(self, batch: Batch) -> Outcome:
        """Return a finding on each payment that looks inflated."""
        has_party = batch.records[self.keys[0]].notna().to_numpy() | self.unknown_parties
        rows = np.flatnonzero(_is_payment(self.money, batch.records) & has_party)
        payments = self._payments(batch, rows)
        log_ratios, factors = self._log_ratios(payments)
        evidence = STRONG + log_ratios + self._for_money(payments) - self.cut
        odd = np.flatnonzero(evidence > _LEAST_EVIDENCE)
        stakes = payments.worth[odd] / 100 * (1 - 1 / factors[odd])
        table = findings(self.name, rows[odd], evidence[odd], variable=self.amount, at_stake=stakes)
        return Outcome(table)

    def describe(self, batch: Batch, shown: pd.DataFrame) -> pd.DataFrame:
        """Add what was expected of each amount: by its peers, or by MICAD if that is far surer."""
        rows = shown["row"].tolist()
        payments = self._payments(batch, rows)
        amounts = payments.cents / 100
        signs = np.where(batch.records[self.amount].to_numpy()[rows] < 0, -1, 1)  # as written
        names = [name for name in {*self.keys, self.party_name} if name in batch.records]
        usuals = self.history.usual(payments, len(self.keys))
        descriptions = [
            self._by_peers(
                sign * amount, stake / scale, _unscaled(usual, scale), key_values, batch.own
            )
            for amount, sign, scale, stake, usual, key_values in zip(
                amounts,
                signs,
                payments.scale,
                shown["at_stake"],
                usuals,
                batch.records[names].take(rows).to_dict("records"),
                strict=True,
            )
        ]
        # The rest of a record can tell more than its party does, as a claim's injury and days do.
        if self.amount in batch.expectations.places:
            cells = batch.expectations.of([(row, self.amount) for row in rows], context=True)
            for place, cell in enumerate(cells):
                if _is_far_narrower(cell, descriptions[place], amounts[place]):
                    descriptions[place] = _Description(cell, cell.expected, cell.low, cell.high)

        expected = np.round([description.expected for description in descriptions], 2)
        # Beside other parties' payments alone, a large one may be of a new kind.
        is_known = np.array(
            [usual.key == 0 and usual.payments >= FEWEST_PAYMENTS for usual in usuals]
        )
        is_far_off = is_known & (amounts > _FAR_OFF * np.abs(expected))
        return shown.assign(
            facts=[description.facts for description in descriptions],
            expected=expected.astype(object),
            low=np.round([description.low for description in descriptions], 2),
            high=np.round([description.high for description in descriptions], 2),
            pattern=np.where(is_far_off, FAR_OFF, ""),
            at_stake=(amounts - signs * expected) * payments.scale,
        )

    @property
    def needs(self) -> list[str]:
        """The party, its peers' categories, the money and the date."""
        return [*self.keys, *self.money.columns, *filter(None, [self.date])]

    def collect(self, batch: Batch) -> pd.DataFrame:
        """Return each party's payments and refunds, with what `Payments` holds of them."""
        amounts = self.money.paid(batch.records)
        is_usable = (np.abs(amounts.signed) <= LARGEST_AMOUNT) & np.isfinite(amounts.scale)
        rows = np.flatnonzero(is_usable & batch.records[self.keys[0]].notna().to_numpy())
        records, payments = batch.records.take(rows), self._payments(batch, rows)
        shown_as = self.party_name if self.party_name in records else self.keys[0]
        return pd.DataFrame(
            {
                ROW: records[ROW].to_numpy(),
                KEY: payments.record,
                DATE: records[self.date].array if self.date else pd.NaT,
                PARTY: payments.groups[0],
                WORTH: payments.cents / 100 * payments.scale,
                _SCALE: payments.scale,
                _NAME: written(batch.records, shown_as, rows).array,
                _SIGN: np.where(records[self.amount] < 0, -1, 1).astype(np.int8),
                **{f"{_GROUP} {place}": keys for place, keys in enumerate(payments.groups[1:])},
            }
        )

    def shuffles(self) -> list[Shuffle]:
        """Split a large batch by party."""
        return [Shuffle(lambda table: table[PARTY].to_numpy(), self.compare)]

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """Return a finding on each payment that lies far above its party's, and looks inflated.

        One that does not look so, as equal large ones do not, needs a far wider gap, and is only
        `unusual`.
        """
        apart = standouts(records, history)
        if apart.empty:
            return Outcome(findings())
        groups = pd.concat([apart[PARTY], apart.filter(regex=f"^{_GROUP} ")], axis=1).to_numpy().T
        scale = apart[_SCALE].to_numpy()
        cents = np.rint(apart[WORTH] / scale * 100).to_numpy(np.int64)
        payments = Payments(groups, cents, scale, apart[KEY].to_numpy())
        shares_alike = self.history.shares_alike(payments, len(self.keys))
        as_inflated = self._log_ratios(payments)[0] + gap_evidence(apart, shares_alike)
        evidence = np.maximum(as_inflated, apart["tail_evidence"] - _TAIL_DISCOUNT)
        levels = np.where(as_inflated > STRONG, Level.LIKELY.value, Level.UNUSUAL.value)
        apart = apart.assign(evidence=evidence, level=levels)[evidence > STRONG]
        facts = [self._stands_out(payment) for payment in apart.to_dict("records")]
        ends = apart[["smallest", "ceiling"]].mul(apart[_SIGN] / apart[_SCALE], axis=0).round(2)
        table = findings(
            self.name,
            apart[ROW],
            apart["evidence"],
            level=apart["level"],
            pattern="apart",
            variable=self.amount,
            facts=facts,
            expected=[payment.usual for payment in facts],
            low=ends.min(axis=1),
            high=ends.max(axis=1),
            at_stake=(apart[WORTH] - apart["median"]).round(2),
        )
        return Outcome(table)

    def _stands_out(self, payment: dict[str, Any]) -> AmountStandsOut:
        """Return the facts of one of `standouts`, with its amounts as the record writes money."""
        amount, usual, ceiling = (
            round(payment[_SIGN] * payment[size] / payment[_SCALE], 2)
            for size in (WORTH, "median", "ceiling")
        )
        others, party = payment["peers"] - 1, payment[_NAME]
        peers = PeerPayments(others, self.party_name, party, self.party_name, party)
        return AmountStandsOut(self.amount, amount, usual, ceiling, payment["above"] - 1, peers)

    def _payments(self, batch: Batch, rows: Any) -> Payments:
        """Return the payments of the batch's records at the places `rows`."""
        records = batch.records.take(rows)
        return Payments.of(records, self.keys, self.money.paid(records), self.date)

    def _log_ratios(self, payments: Payments) -> tuple[np.ndarray, np.ndarray]:
        """Return each payment's log likelihood ratio, and the factor that is likeliest."""
        places = np.arange(len(payments.cents))
        log_odds = np.empty((len(_FACTORS), len(places)))
        for chunk in np.array_split(places, len(places) // _AT_ONCE + 1):
            features = self.history.features(payments.take(chunk), _FACTORS)
            log_odds[:, chunk] = list(map(weighted_sum, self.slopes, features))
        log_odds += np.log(_FACTOR_PRIORS)[:, None]
        return logsumexp(log_odds, axis=0), np.take(_FACTORS, log_odds.argmax(axis=0))

    def _for_money(self, payments: Payments) -> np.ndarray:
        """Return what each payment's size adds to its log likelihood ratio, in weighted testing."""
        return _MONEY_WEIGHT * np.log(payments.worth / 100 / self.mean_amount)

    def _cut_for(self, later: Payments, rate: float) -> float:
        """Return the cut at which the `later` payments spend this check's share of the `rate`."""
        statistics = self._log_ratios(later)[0] + self._for_money(later)
        bar_shift = np.log(_DEFAULT_RATE / rate)  # the ranker's bar moves by this
        cut = np.quantile(statistics, 1 - _SHARE_OF_ALARMS * rate) - bar_shift
        return float(np.clip(cut, *_CUT_BOUNDS))

    def _by_peers(
        self,
        amount: float,
        stake: float,
        usual: UsualAmounts,
        key_values: dict[str, Any],
        own: bool,
    ) -> _Description:
        """Return the description of an amount beside the `usual` ones of its peers.

        Args:
            amount: As it is written, and so negative where payments are.
            stake: The part of its size that its likeliest inflation accounts for.
            key_values: The record's values in the columns `keys`.
            own: True if the record is the reference's own.
        """
        values = {name: value for name, value in key_values.items() if not pd.isna(value)}
        party = self.party_name if self.party_name in values else self.keys[0]
        key = None if usual.key is None else [party, *self.keys[1:]][usual.key]
        value = values.get(key) if key else None
        peers = PeerPayments(usual.payments, key, value, party, values.get(party), not own)
        sign = np.sign(amount)
        if abs(amount) > usual.high:
            median = sign * usual.median
            low, high = sorted([sign * usual.low, sign * usual.high])
            expectation = Expectation(self.amount, amount, median, low, high)
            facts = AmountTooHigh(expectation, peers)
            return _Description(facts, median, low, high)
        # It is its roundness that stands out, or a tenth of it that recurs.
        likelier = amount - sign * stake
        inflated = AmountInflated(self.amount, amount, peers)
        return _Description(inflated, likelier, np.nan, np.nan)


def _payments_to_learn_from(
    reference: Reference, party: str, money: Money, unknown_parties: bool
) -> pd.DataFrame:
    """Return the reference's dated payments. Raise NotApplicable if the check is not to run."""
    recipe, engine = reference.recipe, reference.engine
    amount, date = money.amount_columns[0], reference.roles.date
    names = [variable.name for variable in engine.variables]
    is_converted_by_rate = money.rate and money.converted  # which vouches for no amount
    if amount in names and not is_converted_by_rate and engine.is_in_product(names.index(amount)):
        raise NotApplicable(f"'{amount}' is a product, whose factors are a closer check")
    table = recipe.longest_with([*recipe.variables, *money.columns])
    table = table[_is_payment(money, table)]
    if date:
        table = table[table[date].notna()]
    if not unknown_parties:
        table = table[table[party].notna()]
    if len(table) < _FEWEST_RECORDS:
        raise NotApplicable(f"it needs {_FEWEST_RECORDS} payments to learn from")
    return table


def _is_payment(money: Money, records: pd.DataFrame) -> np.ndarray:
    """Return True for each record whose money goes the ordinary way, and can be weighed."""
    amounts = money.paid(records)
    is_in_range = (amounts.signed >= _SMALLEST_AMOUNT) & (amounts.signed <= LARGEST_AMOUNT)
    return is_in_range & np.isfinite(amounts.scale)


def _unscaled(usual: UsualAmounts, scale: float) -> UsualAmounts:
    """Return the usual amounts in the currency that has this scale."""
    sizes = ("median", "low", "high")
    return usual._replace(**{size: getattr(usual, size) / scale for size in sizes})


def _is_far_narrower(cell: Expectation, by_peers: _Description, amount: float) -> bool:
    """Return True if MICAD's range lies below the amount, at under half the peers' log width."""
    if not (cell.low and cell.high and cell.low * cell.high > 0 and cell.low * cell.value > 0):
        return False
    width, peers_width = np.abs(np.log([cell.high / cell.low, by_peers.high / by_peers.low]))
    return bool(max(abs(cell.low), abs(cell.high)) < amount and 2 * width < peers_width)


def _fit_slopes(history: AmountHistory, payments: Payments, factor: int) -> np.ndarray:
    """Return the slopes of the model that tells payments from copies inflated by this factor."""
    count = len(payments.cents)
    factors = np.full(count, float(factor))
    is_slipped_point = factor % 10 == 0
    if not is_slipped_point:
        factors **= np.random.default_rng(0).uniform(*_EXCESS_POWERS, count)
    inflated = payments.with_cents(np.rint(payments.cents * factors).astype(np.int64))
    (of_true,) = history.features(payments, [factor])
    (of_inflated,) = history.features(inflated, [factor])
    return _ridge_logistic(np.hstack([of_true, of_inflated]), np.repeat([0.0, 1.0], count))


def _ridge_logistic(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the slopes of a ridge logistic regression, by Newton's method.

    Args:
        features: Shaped (features, records).
        labels: 0 or 1 for each record.
    """
    slopes = np.zeros(len(features))
    penalty = _RIDGE * np.eye(len(features))
    for _ in range(_NEWTON_STEPS):
        predicted = expit(slopes @ features)
        gradient = features @ (labels - predicted) - penalty @ slopes
        hessian = (features * predicted * (1 - predicted)) @ features.T + penalty
        slopes += np.linalg.solve(hessian, gradient)
    return slopes


def _peer_keys(
    table: pd.DataFrame, categories: list[str], logs: pd.Series, party: str
) -> list[str]:
    """Return the categories that explain most of the log amount, but none that repeats another."""
    explained = {name: _variance_explained(logs, table[name]) for name in categories}
    keys: list[str] = []
    for name in sorted(categories, key=lambda name: -explained[name]):
        if explained[name] > _LEAST_EXPLAINED and len(keys) < _MOST_PEER_KEYS:
            is_repeat = any(_are_one_category(table, name, key) for key in (party, *keys))
            if not is_repeat:
                keys.append(name)
    return keys


def _variance_explained(values: pd.Series, category: pd.Series) -> float:
    """Return the share of the values' variance that the others of each one's level explain."""
    by_level = values.groupby(category, dropna=False)
    # Each value is left out of its level's mean, and the overall mean takes its place.
    predicted = (by_level.transform("sum") - values + values.mean()) / by_level.transform("size")
    return 1 - ((values - predicted) ** 2).mean() / max(values.var(), 1e-9)


def _are_one_category(table: pd.DataFrame, one: str, other: str) -> bool:
    """Return True if two columns name nearly the same levels, as a code and its label do."""
    pairs = len(table[[one, other]].drop_duplicates())
    return pairs < _SAME_CATEGORY * min(table[one].nunique(), table[other].nunique())
