"""Filling what is left of the review budget with records that resemble confirmed ones.

Where fraud is hard to tell from sound records, the false-alarm rate lets few be flagged, though
verdicts have shown where to look.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from micad.checks.learnt.term import Learnt
from micad.schemas.columns import ROW
from micad.schemas.findings import with_texts
from micad.scoring.parts import Parts
from micad.store.records import pick


def likeliest(
    parts: Parts, folder: Path, room: int, apart: pd.Series
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the findings and the scores of up to `room` unflagged records without a label.

    The forest must find each likelier an anomaly than not. The rows `apart` are left out.
    """
    model = parts.model()
    learnt = model.check(Learnt)
    if learnt is None or room <= 0:
        return pd.DataFrame(), pd.Series(dtype=float)
    least = max(float(learnt.term(np.array(0.5), np.array(0.0))), learnt.unit / 2)
    wanted = [("learnt", ">", least), ("flagged", "=", False)]
    rows = pd.read_parquet(folder / "scores.parquet", columns=["row", "score"], filters=wanted)
    known = pd.read_parquet(
        folder / "work/keys.parquet", columns=["row"], filters=[("label", ">=", 0)]
    )
    rows = rows[~rows["row"].isin(known["row"]) & ~rows["row"].isin(apart)].nlargest(room, "score")
    if rows.empty:
        return pd.DataFrame(), pd.Series(dtype=float)
    records = pick(parts.records, ROW, rows["row"].tolist())
    found = model.judge(model.batch(records, own=parts.own, every=True)).findings
    found = found[(found["check"] == learnt.name) & found["held"].isna()]
    found = found.assign(row=records[ROW].to_numpy()[found["row"]])
    return with_texts(found), rows.set_index("row")["score"][found["row"]]
