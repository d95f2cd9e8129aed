"""A rate that is not its currency's, and a currency that is not its party's."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Level, Outcome, Reference, findings, joined
from micad.core.encoding import cell_hashes
from micad.core.plain import stored
from micad.data.documents import party_names
from micad.data.money import Money
from micad.schemas.facts import UnusualCurrency, WrongRate

# These are judgements. Distances between rates are in logs.
_LEAST_DRIFT = 0.2  # by which any foreign currency's rate may move from its usual one
_DRIFTS = 3  # times the ninth decile of a currency's moves in the reference, which it may too
_PAR_DRIFT = 0.02  # by which the base currency's may differ from 1
_ROUNDING = 1.0  # of a converted amount, which may be in whole units
_SAME_RATE = 0.05  # within which a wrong rate is that of another currency
_RATE_EVIDENCE = STRONG + 4
_FEWEST_OF_PARTY = 8  # records in one currency, for it to be the party's


@stored
class Currencies(Check):
    """Finds the records whose rate or currency looks wrong.

    Attributes:
        money: How the money is written.
        drifts: By currency, how far its rate may lie from the usual one.
        parties: The sorted hashes of the parties that have one currency in all records but one.
        party_currencies, party_records: That currency of each, and its number of records in it.
        change_evidence: Of a record in another currency: -log of how often those parties have one.
    """

    name = "currency"

    money: Money
    drifts: dict[str, float]
    parties: np.ndarray
    party_currencies: list[str]
    party_records: np.ndarray
    change_evidence: float

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Learn each currency's drift and each party's currency. Return None without currencies."""
        money, party = reference.roles.money, reference.roles.entity
        if not (money and money.currency):
            return None
        table = reference.recipe.longest_with(money.columns)
        currency = money.currencies(table)
        usual = pd.Series(currency).map(money.usual_rates).to_numpy(float)
        moves = pd.Series(np.abs(np.log(money.stated_rates(table) / usual)))
        deciles = moves.groupby(currency).quantile(0.9, interpolation="lower").dropna()
        drifts = {str(code): max(_DRIFTS * move, _LEAST_DRIFT) for code, move in deciles.items()}
        drifts[money.base_currency] = _PAR_DRIFT

        hashes = cell_hashes(table[party]) if party in table else np.zeros(len(table), np.uint64)
        pairs = pd.DataFrame({"party": hashes, "currency": currency})[hashes != 0]
        counts = pairs.value_counts().reset_index(name="records")
        counts["others"] = counts.groupby("party")["records"].transform("sum") - counts["records"]
        settled = counts[(counts["records"] >= _FEWEST_OF_PARTY) & (counts["others"] <= 1)]
        settled = settled.sort_values("party")
        # Half of the reference's changes are taken for faults themselves.
        change_rate = (settled["others"].sum() + 1) / 2 / (settled["records"].sum() + 1)
        return cls(
            money,
            drifts,
            settled["party"].to_numpy(np.uint64),
            settled["currency"].tolist(),
            settled["records"].to_numpy(),
            float(-np.log(change_rate)),
        )

    def run(self, batch: Batch) -> Outcome:
        """Return the findings on rates and on currencies."""
        if self.money.currency not in batch.records:
            return Outcome(findings())
        return Outcome(joined([self._wrong_rates(batch), self._unusual_currencies(batch)]))

    def _wrong_rates(self, batch: Batch) -> pd.DataFrame:
        """Return findings where a stated rate is far from the user's, or else from the usual."""
        money, records = batch.roles.money or self.money, batch.records
        signed, currency = money.signed(records), money.currencies(records)
        stated, listed = money.stated_rates(records), money.listed_rates(records, currency)
        usual = pd.Series(currency).map({**money.usual_rates, money.base_currency: 1.0})
        usual = np.where(np.isnan(listed), usual.to_numpy(float), listed)
        drifts = pd.Series(currency).map(self.drifts).fillna(_LEAST_DRIFT).to_numpy(float)
        stakes = signed * (stated - usual)
        rows = np.flatnonzero(
            (np.abs(np.log(stated / usual)) > drifts) & (np.abs(stakes) > _ROUNDING)
        )
        facts = [
            WrongRate(
                signed[row], currency[row], stated[row], usual[row], self._having(stated[row])
            )
            for row in rows
        ]
        variables = [
            money.currency if wrong.fitting_currency else money.rate or money.converted
            for wrong in facts
        ]
        return findings(
            self.name,
            rows,
            _RATE_EVIDENCE,
            level=Level.WRONG,
            variable=variables,
            facts=facts,
            at_stake=stakes[rows],
        )

    def _having(self, rate: float) -> str | None:
        """Return the currency whose usual rate is nearest to this one, if that is near."""
        gaps = {code: abs(np.log(rate / usual)) for code, usual in self.money.usual_rates.items()}
        nearest = min(gaps, key=lambda code: gaps[code], default=None)
        return nearest if nearest and gaps[nearest] < _SAME_RATE else None

    def _unusual_currencies(self, batch: Batch) -> pd.DataFrame:
        """Return findings on the records that are not in their party's one currency."""
        roles = batch.roles
        if not (len(self.parties) and roles.entity and roles.entity in batch.records):
            return findings()
        amounts, hashes = self.money.of(batch.records), batch.hashes(roles.entity)
        places = self.parties.searchsorted(hashes).clip(max=len(self.parties) - 1)
        usual = np.array(self.party_currencies, object)[places]
        is_other = (amounts.currency != usual) & batch.records[
            self.money.currency
        ].notna().to_numpy()
        rows = np.flatnonzero((self.parties[places] == hashes) & is_other)
        records = batch.records.take(rows)
        facts = [
            UnusualCurrency(
                amounts.signed[row],
                amounts.currency[row],
                party,
                usual[row],
                int(self.party_records[places[row]]),
            )
            for row, party in zip(rows, party_names(roles, records), strict=True)
        ]
        return findings(
            self.name,
            rows,
            self.change_evidence,
            # A rate that fits the currency vouches for it.
            level=Level.UNUSUAL if self.money.converted or self.money.rate else Level.LIKELY,
            variable=self.money.currency,
            facts=facts,
            expected=usual[rows],
            at_stake=amounts.comparable[rows],
        )
