"""The payments that lie far above all others of their party, in the batch and in its history."""

import numpy as np
import pandas as pd

from micad.checks.tails import describe_tails, tail_evidence

# The columns that are collected of each payment, and are stored as history under these names.
PARTY = "party"  # a hash
WORTH = "worth"  # in the base currency; negative for a refund

FEWEST_PAYMENTS = 5  # of a party, with the large one; fewer say nothing of what it may charge
_PERIODS = (2, 3, 4, 5, 6, 7, 8, 9, 11, 12)  # that one bill may cover; ten is also a slipped point

# What a gap adds to the evidence that an amount is inflated. All were chosen on the tuning tables,
# and on model-labelled cases of them.
_WIDE_GAP, _MANY_PAYMENTS = 10, 10  # it takes one or the other to know what a party cannot charge
_AT_BOTH = 2.0  # the evidence of just that gap, among just so many
_FOR_THE_GAP = 1.5  # for each e-fold of the gap, up to a wide one
_FOR_THE_PAYMENTS = 0.5  # for each e-fold of the party's payments
_FOR_COMPANY = -3.0  # for each e-fold of the payments beyond the gap
# A payment is for other goods, as a truck is beside its parts, if none of the party's shares one
# of its categories; or if few do, and the gap is far too wide for a slip.
_FOR_OTHER_GOODS, _FEW_SHARE, _FAR_TOO_WIDE = -3.0, 0.2, 20


def standouts(records: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Return the `records` that lie beyond a gap above their party's other payments.

    One that was refunded is left out: it has been put right. They gain the columns of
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

    is_multiple = np.any([has_other(periods) for periods in _PERIODS], axis=0)
    judged = judged.assign(is_multiple=is_multiple, tail_evidence=tail_evidence(judged))
    return judged[~has_other(-1)]


def gap_evidence(apart: pd.DataFrame, shares_alike: np.ndarray) -> np.ndarray:
    """Return what the place of each of `standouts` among its party's payments says against it.

    Args:
        shares_alike: The share of each one's party's other payments that are of its categories.
    """
    gap, payments = apart["size"] / apart["ceiling"], apart["peers"]
    is_other_goods = (shares_alike == 0) | ((shares_alike < _FEW_SHARE) & (gap > _FAR_TOO_WIDE))
    evidence = (
        _AT_BOTH
        + _FOR_THE_GAP * np.log(np.minimum(gap / _WIDE_GAP, 1))
        + _FOR_THE_PAYMENTS * np.log(payments / _MANY_PAYMENTS)
        + _FOR_COMPANY * np.log(apart["above"])
        + _FOR_OTHER_GOODS * is_other_goods
    )
    is_known = (gap >= _WIDE_GAP) | (payments >= _MANY_PAYMENTS)
    return np.where(is_known & ~apart["is_multiple"], evidence, -np.inf)
