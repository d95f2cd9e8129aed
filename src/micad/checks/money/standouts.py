"""The payments that lie far above all others of their party, in the batch and in its history."""

import numpy as np
import pandas as pd

from micad.checks.tails import describe_tails, tail_evidence

# The columns that are collected of each payment, and are stored as history under these names.
PARTY = "party"  # a hash
WORTH = "worth"  # in the base currency; negative for a refund

FEWEST_PAYMENTS = 5  # of a party, with the large one; fewer say nothing of what it may charge

# What a gap adds to the evidence that an amount is inflated. All were chosen on the tuning tables,
# and on model-labelled cases of them.
_FOR_THE_GAP, _WIDEST_GAP = 1.5, 10  # for each e-fold of the gap; a wider one is other goods
_FOR_THE_PEERS, _USUAL_PEERS = 0.5, 10  # for each e-fold of the party's payments, from so many
_FOR_COMPANY = -1.5  # for each e-fold of the payments beyond the gap
_FOR_A_NEW_KIND = -3.0  # where the party was never paid under one of the record's categories


def standouts(records: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Return the `records` that lie beyond a gap above their party's other payments.

    One that was refunded is left out: it has been put right. They gain the columns of
    `describe_tails`, their `size`, and the `tail_evidence` against it.
    """
    parts = [part[[PARTY, WORTH]] for part in (records, history) if len(part)]
    everything = pd.concat(parts).set_axis(["key", "size"], axis=1)
    everything = everything[everything["key"].isin(records[PARTY])]
    tails = describe_tails(everything[everything["size"] > 0], FEWEST_PAYMENTS)

    judged = records.assign(size=records[WORTH]).join(
        tails[tails["above"] > 0], on=PARTY, how="inner"
    )
    judged = judged[judged["size"] > judged["ceiling"]]
    refunds = everything[everything["size"] < 0]
    refunded = pd.MultiIndex.from_arrays([refunds["key"], np.round(-refunds["size"], 2)])
    judged = judged[
        ~pd.MultiIndex.from_arrays([judged[PARTY], judged["size"].round(2)]).isin(refunded)
    ]
    return judged.assign(tail_evidence=tail_evidence(judged))


def gap_evidence(apart: pd.DataFrame, is_new_kind: np.ndarray) -> np.ndarray:
    """Return what the place of each of `standouts` among its party's payments says against it."""
    gap = np.minimum(apart["size"] / apart["ceiling"], _WIDEST_GAP)
    evidence = (
        _FOR_THE_GAP * np.log(gap)
        + _FOR_THE_PEERS * np.log(apart["peers"] / _USUAL_PEERS)
        + _FOR_COMPANY * np.log(apart["above"])
        + _FOR_A_NEW_KIND * is_new_kind
    )
    return evidence.to_numpy()
