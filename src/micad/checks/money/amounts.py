"""Overpayments: the amounts that look inflated, beside those of their party and its peers."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from micad.checks.base import (
    STRONG,
    Batch,
    CheckAcross,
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
from micad.checks.money.inflation import FACTORS, Inflation
from micad.checks.money.peer_keys import peer_keys
from micad.checks.money.standouts import (
    FEWEST_PAYMENTS,
    NAME,
    PARTY,
    SIGN,
    as_table,
    findings_on,
    weighed_standouts,
)
from micad.core.encoding import scramble
from micad.core.engine import Tie
from micad.core.plain import stored
from micad.data.money import Money
from micad.schemas.columns import KEY, ROW
from micad.schemas.facts import (
    AmountTooHigh,
    Expectation,
    Facts,
    PeerPayments,
)
from micad.schemas.findings import FAR_OFF
from micad.schemas.recipe import Recipe

_FAR_OFF = min(FACTORS)  # times the expected amount
_SMALLEST_AMOUNT = 0.01
_DEFAULT_RATE = 0.01  # the false_alarm_rate at which STRONG evidence flags a record

_MOST_LATER = 20_000  # records from which the models are fitted; it bounds the time

# These were chosen on the tuning tables.
_FEWEST_RECORDS = 300
_LATER_SHARE = 0.3  # of the reference, which stands for later batches
_ONE_OFF_SHARE = 0.75  # of records whose party has hardly any others, from which a category serves
_FEW_BLANKS = 0.01  # the share of blanks in a column up to which those are slips
_SHARE_OF_ALARMS = 0.75  # of the false-alarm rate, which this check may spend
_MONEY_WEIGHT = 0.3  # weighted testing: the evidence needed falls by this for each e-fold of money
_CUT_BOUNDS = (STRONG - 2, STRONG + 3)  # so that the cut is no quota, and common errors do not hide
_LEAST_EVIDENCE = STRONG - 2  # of a finding; a weaker one would add next to no points


class _Description(NamedTuple):
    """What a finding says of an amount."""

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
        keys: The party's column, or what stands in for it, and then the categories whose records
            are its peers.
        money: How the amounts are written.
        date: The column of dates, if there is one.
        party_name: The column by which a party is shown.
        history: The reference's payments.
        unknown_parties: True if a record without a party is judged too, by its peers. Where many
            have none, they are another kind of record, such as transfers.
        inflation: Tells inflated amounts from true ones.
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
    inflation: Inflation
    mean_amount: float
    cut: float = 0.0

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Fit the models and their cut. Return None if the table has no amount to judge.

        That takes money that is no quantity x price, and a party or something to stand in for one.

        Raises:
            NotApplicable: If the amount is a product of other columns, or payments are too few.
        """
        settings, roles = reference.recipe.settings, reference.roles
        money, date = roles.money, roles.date
        party = _party_or_stand_in(reference)
        if not (party and money) or money.is_product:
            return None
        if not all(
            settings.weights.get(name, 1) for name in (roles.amount, *money.amount_columns) if name
        ):
            return None
        unknown_parties = bool(reference.recipe.reference[party].isna().mean() < _FEW_BLANKS)
        table = _payments_to_learn_from(reference, party, money, unknown_parties)
        amounts = money.paid(table)
        categories = [name for name in _categories(reference) if name != party]
        logs = pd.Series(np.log(amounts.comparable), table.index)[-_MOST_LATER:]
        keys = [party, *peer_keys(table[-_MOST_LATER:], categories, logs, party)]
        payments = Payments.of(table, keys, amounts, date)
        times = table[date].to_numpy() if date else np.zeros(len(table))
        payments = payments.take(np.lexsort((scramble(payments.record), times)))

        split = int((1 - _LATER_SHARE) * len(table))
        earlier = AmountHistory.fit(payments.take(np.arange(split)))
        step = (len(table) - split) // _MOST_LATER + 1
        later = payments.take(np.arange(split, len(table), step))

        check = cls(
            keys,
            money,
            date,
            (party == roles.entity and roles.entity_name) or party,
            earlier,
            unknown_parties,
            Inflation.fit(earlier, later),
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
        """Return a finding on each payment that looks inflated, and exceeds its peers' range."""
        has_party = batch.records[self.keys[0]].notna().to_numpy() | self.unknown_parties
        rows = np.flatnonzero(_is_payment(self.money, batch.records) & has_party)
        payments = self._payments(batch.records.take(rows))
        log_ratios, factors = self.inflation.log_ratios(self.history, payments)
        evidence = STRONG + log_ratios + self._for_money(payments) - self.cut
        odd = np.flatnonzero(evidence > _LEAST_EVIDENCE)
        highs = [usual.high for usual in self.history.usual(payments.take(odd), len(self.keys))]
        odd = odd[payments.worth[odd] / 100 > np.array(highs)]
        stakes = payments.worth[odd] / 100 * (1 - 1 / factors[odd])
        table = findings(self.name, rows[odd], evidence[odd], variable=self.amount, at_stake=stakes)
        return Outcome(table)

    def describe(self, batch: Batch, shown: pd.DataFrame) -> pd.DataFrame:
        """Add what was expected of each amount: by its peers, or by MICAD if that is far surer."""
        rows = shown["row"].tolist()
        payments = self._payments(batch.records.take(rows))
        amounts = payments.cents / 100
        signs = np.where(batch.records[self.amount].to_numpy()[rows] < 0, -1, 1)  # as written
        names = [name for name in {*self.keys, self.party_name} if name in batch.records]
        usuals = self.history.usual(payments, len(self.keys))
        descriptions = [
            self._by_peers(sign * amount, _unscaled(usual, scale), key_values, batch.own)
            for amount, sign, scale, usual, key_values in zip(
                amounts,
                signs,
                payments.scale,
                usuals,
                batch.records[names].take(rows).to_dict("records"),
                strict=True,
            )
        ]
        # The rest of a record can tell more than its party does, as a claim's injury and days do.
        if self.amount in batch.expectations.places:
            cells = batch.expectations.of([(row, self.amount) for row in rows], context=True)
            # MICAD takes the records without a party for those of one.
            has_party = batch.records[self.keys[0]].notna().to_numpy()[rows]
            for place, cell in enumerate(cells):
                if has_party[place] and _is_far_narrower(cell, descriptions[place], amounts[place]):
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
        records = batch.records.take(rows)
        shown_as = self.party_name if self.party_name in records else self.keys[0]
        payments = self._payments(records)
        return as_table(payments).assign(
            **{
                KEY: scramble(payments.record) ^ batch.record_hashes([batch.recipe.id])[rows],
                ROW: records[ROW].to_numpy(),
                DATE: records[self.date].array if self.date else pd.NaT,
                NAME: written(batch.records, shown_as, rows).array,
                SIGN: np.where(records[self.amount] < 0, -1, 1).astype(np.int8),
            }
        )

    def shuffles(self) -> list[Shuffle]:
        """Split a large batch by party."""
        return [Shuffle(lambda table: table[PARTY].to_numpy(), self.compare)]

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """Return a finding on each payment that lies far above all others of its party."""
        apart = weighed_standouts(records, history, self.inflation, len(self.keys))
        return Outcome(findings_on(apart, self.amount, self.party_name))

    def _payments(self, records: pd.DataFrame) -> Payments:
        """Return these records as payments."""
        return Payments.of(records, self.keys, self.money.paid(records), self.date)

    def _for_money(self, payments: Payments) -> np.ndarray:
        """Return what each payment's size adds to its log likelihood ratio, in weighted testing."""
        return _MONEY_WEIGHT * np.log(payments.worth / 100 / self.mean_amount)

    def _cut_for(self, later: Payments, rate: float) -> float:
        """Return the cut at which the `later` payments spend this check's share of the `rate`."""
        statistics = self.inflation.log_ratios(self.history, later)[0] + self._for_money(later)
        bar_shift = np.log(_DEFAULT_RATE / rate)  # the ranker's bar moves by this
        cut = np.quantile(statistics, 1 - _SHARE_OF_ALARMS * rate) - bar_shift
        return float(np.clip(cut, *_CUT_BOUNDS))

    def _by_peers(
        self, amount: float, usual: UsualAmounts, key_values: dict[str, Any], own: bool
    ) -> _Description:
        """Return the description of an amount beside the `usual` ones of its peers.

        Args:
            amount: As it is written, and so negative where payments are.
            key_values: The record's values in the columns `keys`.
            own: True if the record is the reference's own.
        """
        values = {name: value for name, value in key_values.items() if not pd.isna(value)}
        party = self.party_name if self.party_name in values else self.keys[0]
        key = None if usual.key is None else [party, *self.keys[1:]][usual.key]
        value = values.get(key) if key else None
        peers = PeerPayments(usual.payments, key, value, party, values.get(party), not own)
        sign = np.sign(amount)
        median = sign * usual.median
        low, high = sorted([sign * usual.low, sign * usual.high])
        expectation = Expectation(self.amount, amount, median, low, high)
        return _Description(AmountTooHigh(expectation, peers), median, low, high)


def _party_or_stand_in(reference: Reference) -> str | None:
    """Return the party's column, or what stands in for it where parties are lacking or come once.

    A journal's accounts have a check of their own, which knows the two sides. It sees only the
    lines that have an entry number.
    """
    roles, table = reference.roles, reference.recipe.reference[-_MOST_LATER:]
    is_numbered = roles.document and table[roles.document].isna().mean() < _FEW_BLANKS
    if roles.record == "journal line" and is_numbered:
        return roles.entity
    if roles.entity and not _come_once(reference.recipe, roles.entity):
        return roles.entity
    return _stand_in(reference, table) or roles.entity


def _come_once(recipe: Recipe, party: str) -> bool:
    """Return True if most records are of parties with too few to compare, as claimants are."""
    counts = recipe.longest_with([party])[party].value_counts()
    return bool(counts[counts < FEWEST_PAYMENTS].sum() > _ONE_OFF_SHARE * counts.sum())


def _stand_in(reference: Reference, table: pd.DataFrame) -> str | None:
    """Return the account's column, or else the category that tells most of the amount in `table`.

    Where the amount follows from other columns, they say far more of it than a category can.
    """
    roles = reference.roles
    if roles.account or roles.record == "other" or not roles.money:
        return roles.account
    if _exact_ties(reference, roles.money):
        return None
    table = table[_is_payment(roles.money, table)]
    logs = pd.Series(np.log(roles.money.paid(table).comparable), table.index)
    categories = [name for name in _categories(reference) if name != roles.entity]
    return next(iter(peer_keys(table, categories, logs, party=None)), None)


def _exact_ties(reference: Reference, money: Money) -> set[Tie]:
    """Return the kinds of exact rule in which the amount stands."""
    names = [variable.name for variable in reference.engine.variables]
    amount = money.amount_columns[0]
    return reference.engine.exact_ties(names.index(amount)) if amount in names else set()


def _categories(reference: Reference) -> list[str]:
    """Return the categories that may group payments, which that of their sign does not."""
    sign = reference.roles.money.sign if reference.roles.money else None
    variables = reference.engine.variables
    return [v.name for v in variables if v.kind == "category" and v.name != sign]


def _payments_to_learn_from(
    reference: Reference, party: str, money: Money, unknown_parties: bool
) -> pd.DataFrame:
    """Return the reference's usable payments. Raise NotApplicable if the check cannot run."""
    recipe = reference.recipe
    amount, date = money.amount_columns[0], reference.roles.date
    is_converted_by_rate = money.rate and money.converted  # which vouches for no amount
    if not is_converted_by_rate and "product" in _exact_ties(reference, money):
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
