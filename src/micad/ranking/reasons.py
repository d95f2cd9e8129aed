"""Which of a record's findings its reason says."""

from collections import defaultdict

import numpy as np
import pandas as pd

from micad import wording
from micad.schemas.facts import Facts
from micad.schemas.findings import LEAST_SHARE_IN_REASON, MOST_IN_REASON


def in_reason(findings: pd.DataFrame, explained: np.ndarray) -> np.ndarray:
    """Return True for each finding that its record's reason says.

    Findings with equal facts, such as those on the two cells of a swap, are said once.

    Args:
        findings: With points, the strongest first in each record.
        explained: True for each record that gets a reason.
    """
    rows, facts = findings["row"].to_numpy(), findings["facts"].to_numpy()
    strongest = findings.groupby("row")["points"].transform("first")
    is_strong = (findings["points"] >= LEAST_SHARE_IN_REASON * strongest).to_numpy()
    # One wrong value makes its record rare and its neighbours odd, which is not worth saying.
    is_lower = findings["level"] != findings.groupby("row")["level"].transform("first")
    is_echo = (findings["check"] == "rarity") | (findings["counted"].notna() & is_lower)
    is_strong = is_strong & ~(is_echo & findings["row"].duplicated()).to_numpy()
    chosen = np.zeros(len(findings), bool)
    facts_by_row: dict[int, list[Facts]] = defaultdict(list)
    for place in np.flatnonzero(explained[rows] & is_strong):
        earlier = facts_by_row[rows[place]]
        if len(earlier) < MOST_IN_REASON and facts[place] not in earlier:
            earlier.append(facts[place])
            chosen[place] = True
    return chosen


def reasons(findings: pd.DataFrame, messages: pd.Series, records: int) -> pd.Series:
    """Return the reason of each of so many `records`: empty if no finding is `in_reason`.

    Args:
        findings: With their facts, the strongest first in each record.
        messages: Their sentences, in the same order.
    """
    is_main = findings["in_reason"].to_numpy()
    rows, all_facts = findings["row"][is_main].tolist(), findings["facts"][is_main].tolist()
    texts: dict[int, str] = {}
    for row, facts, message in zip(rows, all_facts, messages[is_main].tolist(), strict=True):
        texts[row] = wording.continued(texts[row], facts, message) if row in texts else message
    return pd.Series(texts, dtype="str").reindex(range(records), fill_value="")
