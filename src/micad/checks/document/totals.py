"""Documents whose total is far above their party's other documents."""

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, findings, joined
from micad.checks.document.lines import CODE, LARGEST_LINE, LINES, Documents
from micad.checks.document.ranges import Ranges
from micad.checks.money.book import AMOUNT, codes_of, currency_of
from micad.schemas.facts import TotalTooHigh

# These were chosen on the tuning tables.
_LEAST_FACTOR = 3  # by which a total must exceed those of its party
_ONE_LINE = 0.8  # a line with this share of its document's total is left to the checks of lines


def high_totals(documents: Documents) -> pd.DataFrame:
    """Return findings on the lines of each new document whose total is far too high."""
    if not (documents.size > 1).any():
        return findings()
    totals = documents.totals_of_parties_with_lines
    groups, amounts = codes_of(totals.party, totals.currency), totals.cents / 100
    judged = Ranges.fit(groups, amounts).judge(groups, amounts, _LEAST_FACTOR)
    is_spread = totals.table[LARGEST_LINE].to_numpy() < _ONE_LINE * totals.cents
    is_candidate = (totals.new & is_spread)[judged.index]
    judged = judged[is_candidate & judged["is_high"] & (judged["evidence"] > STRONG)]

    tables = []
    records = totals.records(np.asarray(judged.index))
    for (place, verdict), total in zip(judged.iterrows(), records, strict=True):
        facts = TotalTooHigh(
            documents.named(total),
            int(total[LINES]),
            total[AMOUNT],
            verdict["usual"],
            others=int(verdict["count"]) - 1,
            currency=currency_of(total),
        )
        stake = totals.worth[place] / 100 * (1 - facts.usual / facts.total)
        tables.append(documents.findings("total", total[CODE], verdict["evidence"], facts, stake))
    return joined(tables)
