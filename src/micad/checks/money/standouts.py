"""The payments that lie far above all others of their party, in the batch and in its history."""

from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Level, findings
from micad.checks.history import DATE
from micad.checks.money.history_of_amounts import AmountHistory, Payments
from micad.checks.money.inflation import Inflation
from micad.checks.tails import describe_tails, tail_evidence
from micad.schemas.columns import ROW
from micad.schemas.facts import AmountStandsOut, PeerPayments

# The columns that are collected of each payment.
PARTY = "party"  # a hash
WORTH = "worth"  # in the base currency; negative for a refund
NAME = "name"  # the party's
SIGN = "sign"  # with which the amount is written
_PAYMENT, _SCALE, _GROUP = "payment", "scale", "group "  # of `Payments`; a number ends the last
_MOST_OTHERS = 50_000  # payments of other parties that serve as peers; it bounds the time

FEWEST_PAYMENTS = 5  # of a party, with the large one; fewer say nothing of what it may charge
_PERIODS = (2, 3, 4, 5, 6, 7, 8, 9, 11, 12)  # that one bill may cover; ten is also a slipped point

# What a gap adds to the evidence that an amount is inflated. All were chosen on the tuning tables,
# and on model-labelled cases of them.
_WIDE_GAP, _MANY_PAYMENTS = 10, 10  # it takes one or the other to know what a party cannot charge
_AT_BOTH = 2.0  # the evidence of just that gap, among just so many
_FOR_THE_GAP = 1.5  # for each e-fold of the gap, up to a wide one
_FOR_THE_PAYMENTS = 0.5  # for each e-fold of the party's payments
_FOR_COMPANY = -3.0  # for each e-fold of the payments beyond the gap
# A payment may be for other goods, as a truck is beside its parts, if none of the party's shares
# one of its categories; or if few do, and the gap is far too wide for a slip.
_FEW_SHARE, _FAR_TOO_WIDE = 0.2, 20
# The chance that a large payment looks like other goods: if it is sound, and the least if it is a
# slip. A slip does so as often as the party's other payments do.
_OTHER_GOODS_IF_SOUND, _LEAST_IF_SLIPPED = 0.5, 0.025
_NEAR_MISS = 2.5  # the evidence short of `likely` at which an amount is still `unusual`
_TAIL_DISCOUNT = 5  # of the evidence from the gap alone, since a party's other goods cost more


def as_table(payments: Payments) -> pd.DataFrame:
    """Return payments as the columns that are collected, but for ROW, KEY, DATE, NAME and SIGN."""
    party, *others = payments.groups
    groups = {f"{_GROUP}{place}": keys for place, keys in enumerate(others)}
    worth = payments.cents / 100 * payments.scale
    return pd.DataFrame(
        {_PAYMENT: payments.record, PARTY: party, WORTH: worth, _SCALE: payments.scale, **groups}
    )


def weighed_standouts(
    records: pd.DataFrame, history: pd.DataFrame, inflation: Inflation, keys: int
) -> pd.DataFrame:
    """Return the `records` that stand out enough to flag, with their `evidence` and `level`.

    One that also looks inflated is `likely`. One that nearly does, or lies beyond a far wider gap
    as equal large ones may, is `unusual`.

    Args:
        keys: How many of the groupings are by the party or by one category alone.
    """
    apart = _standouts(records, history)
    if apart.empty:
        return apart
    everything = pd.concat([part for part in (history, records) if len(part)], ignore_index=True)
    is_newest = everything.index >= len(everything) - _MOST_OTHERS
    is_paid, is_of_parties = everything[WORTH] > 0, everything[PARTY].isin(apart[PARTY])
    peers = AmountHistory.fit(_payments(everything[is_paid & (is_newest | is_of_parties)]))

    log_ratios, _ = inflation.log_ratios(peers, _payments(apart))
    of_parties = everything[is_paid & is_of_parties]
    as_inflated = log_ratios + _gap_evidence(apart)
    as_inflated += _other_goods_evidence(apart, of_parties, peers, keys)
    evidence = np.maximum(as_inflated + _NEAR_MISS, apart["tail_evidence"] - _TAIL_DISCOUNT)
    levels = np.where(as_inflated > STRONG, Level.LIKELY.value, Level.UNUSUAL.value)
    return apart.assign(evidence=evidence, level=levels)[evidence > STRONG]


def findings_on(apart: pd.DataFrame, amount: str, party: str) -> pd.DataFrame:
    """Return a finding on each of `weighed_standouts`. `amount` and `party` are those columns."""
    if apart.empty:
        return findings()
    facts = [_facts(payment, amount, party) for payment in apart.to_dict("records")]
    ends = apart[["smallest", "ceiling"]].mul(apart[SIGN] / apart[_SCALE], axis=0).round(2)
    return findings(
        "amount",
        apart[ROW],
        apart["evidence"],
        level=apart["level"],
        pattern="apart",
        variable=amount,
        facts=facts,
        expected=[payment.usual for payment in facts],
        low=ends.min(axis=1),
        high=ends.max(axis=1),
        at_stake=(apart[WORTH] - apart["median"]).round(2),
    )


def _facts(payment: dict[str, Any], variable: str, party: str) -> AmountStandsOut:
    """Return the facts of one standout, with its amounts as the record writes money."""
    amount, usual, ceiling = (
        round(payment[SIGN] * payment[size] / payment[_SCALE], 2)
        for size in (WORTH, "median", "ceiling")
    )
    peers = PeerPayments(payment["peers"] - 1, party, payment[NAME], party, payment[NAME])
    return AmountStandsOut(variable, amount, usual, ceiling, payment["above"] - 1, peers)


def _payments(table: pd.DataFrame) -> Payments:
    """Return the payments of `as_table`. A grouping that an earlier model lacked is one group."""
    names = [PARTY, *(name for name in table if name.startswith(_GROUP))]
    scale = table[_SCALE].to_numpy()
    cents = np.rint(table[WORTH].to_numpy() / scale * 100).astype(np.int64)
    groups = table[names].fillna(0).to_numpy(np.uint64).T
    return Payments(groups, cents, scale, table[_PAYMENT].to_numpy())


def _standouts(records: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Return the `records` that lie beyond a gap above their party's other payments.

    One that was mostly refunded is left out: it has been put right. They gain the columns of
    `describe_tails`, their `size`, the `tail_evidence` against it, and whether it `is_multiple` of
    another payment.
    """
    parts = [part[[PARTY, WORTH]] for part in (records, history) if len(part)]
    everything = pd.concat(parts).set_axis(["key", "size"], axis=1)
    everything = everything[everything["key"].isin(records[PARTY])]
    tails = describe_tails(everything[everything["size"] > 0], FEWEST_PAYMENTS)

    judged = records.assign(size=records[WORTH]).join(
        tails[tails["above"] > 0], on=PARTY, how="inner"
    )
    judged = judged[judged["size"] > judged["ceiling"]]
    paid = everything[everything["key"].isin(judged[PARTY])]
    amounts = pd.MultiIndex.from_arrays([paid["key"], paid["size"].round(2)])

    def has_other(factor: float) -> np.ndarray:
        """Return True where the party also has the record's amount divided by `factor`."""
        sizes = (judged["size"] / factor).round(2)
        return pd.MultiIndex.from_arrays([judged[PARTY], sizes]).isin(amounts)

    is_multiple = np.any([has_other(periods) for periods in _PERIODS], axis=0) & ~has_other(10)
    judged = judged.assign(is_multiple=is_multiple, tail_evidence=tail_evidence(judged))
    return judged[~has_other(-1) & ~_is_mostly_credited(judged, records)]


def _is_mostly_credited(apart: pd.DataFrame, records: pd.DataFrame) -> np.ndarray:
    """Return True for each standout of which its party's credits on that day take back half."""
    credits = records[records[WORTH] < 0].groupby([PARTY, DATE])[WORTH].sum().rename("credited")
    return (-apart.join(credits, on=[PARTY, DATE])["credited"] >= apart[WORTH] / 2).to_numpy()


def _gap_evidence(apart: pd.DataFrame) -> np.ndarray:
    """Return what the place of each standout among its party's payments says against it."""
    gap, payments = apart["size"] / apart["ceiling"], apart["peers"]
    evidence = (
        _AT_BOTH
        + _FOR_THE_GAP * np.log(np.minimum(gap / _WIDE_GAP, 1))
        + _FOR_THE_PAYMENTS * np.log(payments / _MANY_PAYMENTS)
        + _FOR_COMPANY * np.log(apart["above"])
    )
    is_known = (gap >= _WIDE_GAP) | (payments >= _MANY_PAYMENTS)
    return np.where(is_known & ~apart["is_multiple"], evidence, -np.inf)


def _other_goods_evidence(
    apart: pd.DataFrame, of_parties: pd.DataFrame, peers: AmountHistory, keys: int
) -> np.ndarray:
    """Return the evidence, which is against a slip, where a standout may be for other goods.

    Args:
        of_parties: All payments of the standouts' parties.
    """
    shares = peers.shares_alike(_payments(apart), keys)
    is_too_wide = (apart["size"] > _FAR_TOO_WIDE * apart["ceiling"]).to_numpy()
    is_alone = pd.Series(peers.shares_alike(_payments(of_parties), keys) == 0)
    by_party = is_alone.groupby(of_parties[PARTY].to_numpy())
    if_slipped = apart[PARTY].map((by_party.sum() - 1) / by_party.size()).to_numpy()
    if_slipped = np.where(is_too_wide, 0, if_slipped).clip(_LEAST_IF_SLIPPED, _OTHER_GOODS_IF_SOUND)
    is_other = (shares == 0) | ((shares < _FEW_SHARE) & is_too_wide)
    return np.where(is_other, np.log(if_slipped / _OTHER_GOODS_IF_SOUND), 0.0)
