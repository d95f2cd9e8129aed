"""A fitted model: everything that judging a batch needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.conditional.residuals import EntityResiduals
from micad.checks.learnt.term import Learnt, Opinion
from micad.config import Settings
from micad.core.encoding import encode
from micad.core.engine import Engine, Judgement
from micad.core.plain import stored
from micad.detectors.base import TableDetector
from micad.detectors.explanation import Explanation, top_variables
from micad.detectors.likeness import Likeness
from micad.detectors.peer_groups import PeerGroups
from micad.schemas.columns import Column


@stored
class Fitted:
    """What was learnt from the reference. `scores` are its own records', sorted, out of fold."""

    engine: Engine
    peers: PeerGroups
    toolbox: dict[str, TableDetector]
    leans: EntityResiduals | None
    scores: np.ndarray
    threshold: float
    quality: dict[str, dict[str, Any]]
    learnt: Learnt | None = None  # from verdicts


@dataclass
class Model:
    """`reference` is a bounded sample of the records fitted on, which numbered `records`.

    Tables come in typed, as the readers make them. With `own`, they may hold records of the
    reference itself.
    """

    columns: list[Column]
    settings: Settings
    reference: pd.DataFrame
    records: int
    fitted: Fitted

    @property
    def variables(self) -> list[str]:
        return [variable.name for variable in self.fitted.engine.variables]

    @property
    def id(self) -> str | None:
        return next((column.name for column in self.columns if column.role == "id"), None)

    def judge(self, table: pd.DataFrame, *, own: bool) -> tuple[np.ndarray, Judgement]:
        """Return the encoded records, and the engine's judgement of them."""
        raw = encode(self.fitted.engine.variables, table)
        return raw, self.fitted.engine.judge(raw, own=own)

    def scores(self, table: pd.DataFrame, judgement: Judgement) -> pd.DataFrame:
        """Return `score`, the terms that add up to it, `p_value`, `flagged` and `top_variable`."""
        return self._scores(judgement, self._opinion(table, judgement))

    def micad(
        self, table: pd.DataFrame, *, own: bool, every: bool = False
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return a row a record, and the cells behind the flags, by the records' places.

        With `every`, each record gets a reason and each value a cell, flagged or not.
        """
        raw, judgement = self.judge(table, own=own)
        engine, opinion = self.fitted.engine, self._opinion(table, judgement)
        rows = self._scores(judgement, opinion)
        shown = np.flatnonzero(rows["flagged"] | every)
        parts = table.take(shown), raw[:, shown], judgement.take(shown)
        explanation = Explanation(engine, *parts, own=own, every=every)
        reasons = np.full(len(rows), "", dtype=object)
        reasons[shown] = [explanation.reason(record) for record in range(len(shown))]
        rows.loc[shown, "top_variable"] = (
            [self.variables[place] for place in explanation.top] if len(shown) else ""
        )
        cells = explanation.cells()
        cells["row"] = shown[cells["row"]]
        if opinion and len(alike := shown[opinion.say[:, shown].any(axis=0)]):
            say = opinion.say[:, alike]
            likeness = Likeness(engine, table.take(alike), judgement.take(alike), say)
            reasons[alike] = likeness.reasons(list(reasons[alike]))
            theirs = likeness.cells(raw[:, alike], own=own, every=every)
            theirs["row"] = alike[theirs["row"]]
            rows.loc[alike, "top_variable"] = theirs.drop_duplicates("row")["variable"].array
            cells = pd.concat([cells[~cells["row"].isin(alike)], theirs])
            cells = cells.sort_values("row", kind="stable", ignore_index=True)
        rows.insert(rows.columns.get_loc("micad_score"), "reason", pd.array(reasons, dtype="str"))
        return rows, cells

    def classical(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `peer_group`, `peer_score`, and `NAME_score` for each detector of the toolbox."""
        groups, scores = self.fitted.peers.assign(table)
        further = {
            f"{name}_score": each.decision_function(table)
            for name, each in self.fitted.toolbox.items()
        }
        return pd.DataFrame(
            {"peer_group": pd.array(groups, dtype="str"), "peer_score": scores, **further}
        )

    def _opinion(self, table: pd.DataFrame, judgement: Judgement) -> Opinion | None:
        engine, learnt = self.fitted.engine, self.fitted.learnt
        return learnt.opinion(engine, table, judgement, self.fitted.threshold) if learnt else None

    def _scores(self, judgement: Judgement, opinion: Opinion | None) -> pd.DataFrame:
        terms = {"micad_score": judgement.micad_scores(), "rarity": judgement.rarity}
        if opinion:
            terms["learnt"] = opinion.term
            judgement = replace(judgement, contributions=judgement.contributions + opinion.say)
        score, known = sum(terms.values()), self.fitted.scores
        names = pd.array(self.variables, dtype="str")
        return pd.DataFrame(
            {
                "score": score,
                "p_value": (len(known) - np.searchsorted(known, score) + 1) / (len(known) + 1),
                "flagged": score > self.fitted.threshold,
                "top_variable": names.take(top_variables(self.fitted.engine, judgement)),
                **terms,
            }
        )
