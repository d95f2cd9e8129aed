"""Filling what is left of the review budget with records that resemble confirmed ones.

Where fraud is hard to tell from sound records, the false-alarm rate lets few be flagged, though
verdicts have shown where to look.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from micad.checks.learnt.term import Learnt
from micad.schemas.columns import ROW
from micad.schemas.findings import with_texts
from micad.scoring.part_ranking import with_record_ids
from micad.scoring.parts import Parts
from micad.store.records import pick


class Filling(NamedTuple):
    """Unflagged records for the queue: a finding for each, with its `id`, and the scores by row."""

    findings: pd.DataFrame
    scores: pd.Series


def most_like_confirmed(
    parts: Parts, folder: Path, room: int, excluded_rows: pd.Series
) -> Filling | None:
    """Return up to `room` unflagged, unlabelled records that are likelier anomalies than not.

    It is None if there are none, as for any model that has not learnt from verdicts.
    """
    model = parts.model()
    learnt = model.check(Learnt)
    if learnt is None or room <= 0:
        return None
    scores = _candidate_scores(learnt, folder, excluded_rows).nlargest(room)
    if scores.empty:
        return None

    records = pick(parts.records, ROW, scores.index.tolist())
    findings = model.judge(model.batch(records, own=parts.own, every=True)).findings
    findings = findings[(findings["check"] == learnt.name) & findings["held"].isna()]
    if findings.empty:
        return None
    findings = findings.assign(row=records[ROW].to_numpy()[findings["row"]], states_cause=False)
    findings = with_record_ids(with_texts(findings), records, model.recipe.id)
    return Filling(findings, scores[findings["row"]])


def _candidate_scores(learnt: Learnt, folder: Path, excluded_rows: pd.Series) -> pd.Series:
    """Return, by row, the scores of all the run's records that could fill the budget."""
    term_at_even_odds = float(learnt.term(np.array(0.5), np.array(0.0)))
    least_term = max(term_at_even_odds, learnt.unit / 2)
    filters = [("learnt", ">", least_term), ("flagged", "=", False)]
    scores = pd.read_parquet(folder / "scores.parquet", columns=["row", "score"], filters=filters)
    labelled = pd.read_parquet(
        folder / "work/keys.parquet", columns=["row"], filters=[("label", ">=", 0)]
    )
    is_excluded = scores["row"].isin(labelled["row"]) | scores["row"].isin(excluded_rows)
    return scores[~is_excluded].set_index("row")["score"]
