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
    chosen = np.zeros(len(findings), bool)
    facts_by_row: dict[int, list[Facts]] = defaultdict(list)
    for place in np.flatnonzero(explained[rows] & is_strong):
        earlier = facts_by_row[rows[place]]
        if len(earlier) < MOST_IN_REASON and facts[place] not in earlier:
            earlier.append(facts[place])
            chosen[place] = True
    return chosen


def reasons(findings: pd.DataFrame, records: int) -> pd.Series:
    """Return the reason of each of so many `records`: empty if no finding is `in_reason`."""
    main = findings[findings["in_reason"]]
    facts_by_row: dict[int, list[Facts]] = defaultdict(list)
    for row, facts in zip(main["row"].tolist(), main["facts"], strict=True):
        facts_by_row[row].append(facts)
    texts = pd.Series({row: wording.reason(facts) for row, facts in facts_by_row.items()})
    return texts.astype("str").reindex(range(records), fill_value="")
