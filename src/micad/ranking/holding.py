"""Findings that want no person: trifles, and what the user's exceptions cover."""

from datetime import date

import numpy as np
import pandas as pd

from micad.checks.base import Batch
from micad.checks.conditions import evaluate
from micad.schemas.columns import match_key

# A broken rule or a word among the amounts is a case however little money it moves.
_WEIGHED_BY_MONEY = ("value", "amount", "duplicate", "history", "split")


def held_back(batch: Batch, found: pd.DataFrame) -> pd.Series:
    """Return why each finding is held back; None for those that are not."""
    causes = pd.Series([None] * len(found), found.index, dtype=object)
    roles, records = batch.roles, batch.records.take(found["row"])
    on_money = found["check"].isin(_WEIGHED_BY_MONEY) & found["variable"].isin([roles.amount, None])
    trifling = on_money & (found["at_stake"].abs() < roles.materiality)
    causes[trifling] = f"less than {roles.materiality:,g} is at stake"
    for each in reversed(batch.recipe.settings.exceptions):
        if each.until is None or date.today() <= each.until:
            covered = evaluate("exception", each.why, each.when, records)
            if each.check:
                covered &= found["check"].isin(np.char.lower(np.ravel(each.check))).to_numpy()
            if each.variable:
                names = found["variable"].fillna(found["about"].map(lambda n: n[0], "ignore"))
                covered &= (names.map(match_key, "ignore") == match_key(each.variable)).to_numpy()
            causes[covered] = each.why
    return causes
