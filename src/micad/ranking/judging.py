"""Judging a batch: run the checks, combine their findings, hold some back, and word the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from micad.checks.base import Batch, Check, CheckAcross, joined, written
from micad.checks.value import top_variables
from micad.ranking.cells import cells_of
from micad.ranking.combine import Ranker
from micad.ranking.holding import held_back

_TERMS = {"value": "micad_score"}  # a check's column of scores, where that is not its name
_WORTH_LISTING = 0.3  # of the threshold
_WORTH_A_SENTENCE = 0.3  # of the record's strongest finding
_MOST_SENTENCES = 3


@dataclass
class Judged:
    """`rows` has a row a record. The `row` of the others is a record's place in the batch.

    `findings` also has those that were held back, with the cause under `held`.
    """

    rows: pd.DataFrame
    cells: pd.DataFrame
    findings: pd.DataFrame


def run_checks(checks: Sequence[Check], batch: Batch) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Return the terms and the findings of the checks that look at one record alone."""
    terms, found = {}, []
    for place, check in enumerate(checks):
        if not isinstance(check, CheckAcross):
            outcome = check.run(batch)
            found.append(outcome.findings.assign(source=place))
            if outcome.term is not None:
                terms[_TERMS.get(check.name, check.name)] = outcome.term
    return terms, joined(found)


def judge(
    checks: Sequence[Check], ranker: Ranker, batch: Batch, across: pd.DataFrame | None = None
) -> Judged:
    """`across` has the findings on these records of the checks that compare records."""
    count = len(batch.records)
    terms, found = run_checks(checks, batch)
    found = joined([found, *([] if across is None else [across.assign(source=-1)])])
    found, other = ranker.combine(found, count)
    base = sum(terms.values(), np.zeros(count))
    top = _top_variables(batch, found)
    loud = base + other > ranker.threshold

    shown = _worth_showing(found, loud | batch.every, ranker)
    shown = joined([_described(checks, batch, shown, k) for k in sorted({-1, *shown["source"]})])
    shown["held"] = held_back(batch, shown)
    held, kept = shown[shown["held"].notna()], shown[shown["held"].isna()]
    other -= ranker.combine(shown, count)[1] + np.bincount(
        held["row"], held["counted"].fillna(0), count
    )
    kept, added = ranker.combine(kept, count)
    score = base + other + added
    flagged = (score > ranker.threshold) & np.isin(
        np.arange(count), kept["row"][kept["points"] > 0]
    )
    score = np.where(flagged, score, np.minimum(score, ranker.threshold))
    p_values = ranker.p_values(score)
    kept = kept[(flagged | batch.every)[kept["row"]] | (kept["weight"] == 0)]
    if batch.roles.amount:
        score = np.where(
            flagged, by_expected_loss(score, kept, ranker, batch.roles.materiality), score
        )

    told = kept[(flagged | batch.every)[kept["row"]]]
    first = told.drop_duplicates("row")
    named = first["variable"].fillna(first["about"].map(lambda names: names[0], "ignore")).dropna()
    top[first["row"][named.index]] = named
    rows = pd.DataFrame(
        {
            "score": score,
            "p_value": p_values,
            "flagged": flagged,
            "top_variable": pd.array(top, dtype="str"),
            "reason": reasons(told).reindex(range(count), fill_value="").astype("str").array,
            **terms,
            "other": score - base,
        }
    )
    every = joined([kept, held]).drop(columns=["source", "alone"])
    return Judged(rows, cells_of(batch, told, top), every.assign(value=_as_written(batch, every)))


def reasons(found: pd.DataFrame) -> pd.Series:
    """Return, by record, a sentence for each of its main findings, which come strongest first."""
    strongest = found.groupby("row")["points"].transform("first")
    main = found[(found["points"] >= _WORTH_A_SENTENCE * strongest)].drop_duplicates(
        ["row", "message"]
    )
    said: dict[int, str] = {}
    for row, text in main.groupby("row").head(_MOST_SENTENCES)[["row", "message"]].to_numpy():
        lower = f"t{text[1:]}" if text.startswith("The ") else text
        said[row] = f"{said[row]}. Also, {lower}" if row in said else text
    return pd.Series(said, dtype="str")


def by_expected_loss(
    score: np.ndarray, found: pd.DataFrame, ranker: Ranker, materiality: float
) -> np.ndarray:
    """Return threshold + unit x log(1 + loss / materiality), for records above the threshold.

    loss = P(fault) x money at stake, and P is a half at the threshold. A finding that bears on no
    money counts as just material.
    """
    least = materiality or 1.0
    stakes = np.full(len(score), least)
    np.fmax.at(stakes, found["row"].to_numpy(), found["at_stake"].abs().to_numpy())
    excess = np.maximum(score - ranker.threshold, 0) / ranker.unit
    return ranker.threshold + ranker.unit * np.log1p(expit(excess) * stakes / least) + 1e-6 * excess


def _worth_showing(found: pd.DataFrame, wanted: np.ndarray, ranker: Ranker) -> pd.DataFrame:
    weighty = (found["points"] >= _WORTH_LISTING * ranker.unit) | (found["alone"] > ranker.unit)
    shown = wanted[found["row"]] & (weighty | ~found["row"].duplicated())
    return found[shown | (found["weight"] == 0)]


def _described(
    checks: Sequence[Check], batch: Batch, found: pd.DataFrame, source: int
) -> pd.DataFrame:
    own = found[found["source"] == source]
    return checks[source].describe(batch, own) if source >= 0 else own


def _top_variables(batch: Batch, found: pd.DataFrame) -> np.ndarray:
    places = top_variables(batch)
    top = np.array([each.name for each in batch.engine.variables], dtype=object)[places]
    first = found.dropna(subset="variable").drop_duplicates("row")
    rows = first["row"].to_numpy()
    first = first[first["points"] > batch.judgement.contributions[places[rows], rows]]
    top[first["row"]] = first["variable"]
    return top


def _as_written(batch: Batch, found: pd.DataFrame) -> pd.Series:
    texts = pd.Series(None, found.index, dtype="str")
    for name, own in found.groupby("variable"):
        texts[own.index] = written(batch.records, name, own["row"]).array
    return texts
