"""Reasons and cells for records that stand out for their likeness to confirmed anomalies."""

from dataclasses import replace

import numpy as np
import pandas as pd

from micad.core import wording
from micad.core.engine import NOBODY, Engine, Judgement
from micad.detectors.explanation import Explanation

_MOST_NAMED = 3
_WORTH_NAMING = 0.25  # of the largest say
_WORTH_A_SENTENCE = 0.3  # of the learnt term


class Likeness:
    """Explains records whose `say`, shaped (variables, records), adds up to their learnt term."""

    def __init__(
        self, engine: Engine, table: pd.DataFrame, judgement: Judgement, say: np.ndarray
    ) -> None:
        self._engine, self._table, self._judgement = engine, table, judgement
        self._term, self._order = say.sum(axis=0), np.argsort(-say, axis=0, kind="stable")
        named = (self._order.argsort(axis=0) < _MOST_NAMED) & (
            say >= _WORTH_NAMING * say.max(axis=0)
        )
        self._say = say * named * self._term / (say * named).sum(axis=0)

    def reasons(self, usual: list[str]) -> list[str]:
        """Return the reasons. The `usual` ones stay where the other terms matter as well."""
        names = [variable.name for variable in self._engine.variables]
        values = [self._table[name].to_numpy(object, na_value=None) for name in names]
        base, reasons = self._judgement.micad_scores() + self._judgement.rarity, []
        for record, (reason, term) in enumerate(zip(usual, self._term, strict=True)):
            named = [k for k in self._order[:_MOST_NAMED, record] if self._say[k, record] > 0]
            listing = wording.listing({names[k]: values[k][record] for k in named})
            like = f"record resembles those confirmed as anomalies, in {listing}"
            if base[record] > term:
                reasons.append(f"{reason}. Also, the {like}")
            elif self._judgement.contributions[:, record].max() > _WORTH_A_SENTENCE * term:
                reasons.append(f"The {like}. Also, {reason}")
            else:
                reasons.append(f"The {like}")
        return reasons

    def cells(self, raw: np.ndarray, *, own: bool, every: bool) -> pd.DataFrame:
        """Return the cells, each record's top one first. They still add up to `micad_score`."""
        judgement, count = self._judgement, len(self._table)
        both = replace(
            judgement,
            contributions=judgement.contributions + self._say,
            rarity=np.zeros(count),
            rival=np.full(count, NOBODY),
        )
        cells = Explanation(self._engine, self._table, raw, both, own=own, every=every).cells()
        names = pd.Index([variable.name for variable in self._engine.variables])
        shares = judgement.contributions[names.get_indexer(cells["variable"]), cells["row"]]
        specks = judgement.micad_scores() - np.bincount(cells["row"], shares, count)
        shares[~cells["row"].duplicated().to_numpy()] += np.maximum(specks, 0)
        return cells.assign(contribution=shares)
