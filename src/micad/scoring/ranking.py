"""The rank stage's work on the whole batch: group the findings, and put the cases in order.

Beside the outputs it leaves `work/keys.parquet` (each row's `key`, `label`, and its flag before
verdicts) and `work/cases.parquet` (every case, best first).
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from micad.data.keys import KnownRecords, key_text
from micad.execution.workers import Workers
from micad.ranking.rejected import rejected_findings
from micad.reading.rejected import read_rejected
from micad.schemas.findings import with_texts
from micad.schemas.stages import Continuations, EarlierCase, PeerScores, Records
from micad.scoring.judging import PENDING_SCORES, judge_part
from micad.scoring.part_ranking import (
    RankInputs,
    identify,
    join,
    rank_part,
    with_record_ids,
    write_piece,
)
from micad.scoring.parts import Parts
from micad.scoring.queueing import Queue, QueueInputs, measure_prevalence, write_queue
from micad.scoring.tally import Tally
from micad.store.files import digest, remove
from micad.store.records import EXTRACT_PREFIX
from micad.store.stage_files import description_of


@dataclass
class Ranking:
    """What the summary needs of the rank stage.

    Attributes:
        mended: The earlier cases' records that this batch has put right.
    """

    tally: Tally
    queue: Queue
    mended: list[EarlierCase]


def rank_records(
    records: Records,
    judged: Parts,
    peers: PeerScores,
    known_records: KnownRecords,
    continued: Continuations,
    review_budget: int,
    folder: Path,
    workers: Workers,
) -> Ranking:
    """Write the outputs into the run's `folder`, and return what the summary needs.

    Args:
        judged: The parts, with the folder in which the micad stage left its files.
    """
    ingested = description_of(records)
    parts = replace(judged, folder=folder / "work/rank")
    _prepare(judged, parts, folder, workers)
    (prevalence,) = workers.run_all([partial(measure_prevalence, judged, ingested.accepted)])
    inputs = RankInputs(
        judged.folder,
        peers.parts.path,
        known_records,
        continued,
        ingested.columns,
        seed=digest(records.content),
        batch_size=ingested.accepted + ingested.rejected,
        twin_rows=_twin_rows(judged.folder / "across.parquet"),
        prevalence=prevalence,
    )
    ranked = parts.map(rank_part, workers, inputs)
    of_rejected, rejected_scores = _rank_rejected(parts, inputs, folder)
    _join_outputs(parts, folder, workers)

    sample = pd.concat([part.sample for part in ranked])
    scores = pd.concat([*(part.flagged_scores for part in ranked), rejected_scores])
    for_queue = QueueInputs(
        ingested.columns, ingested.accepted, sample, scores, of_rejected, review_budget
    )
    (queue,) = workers.run_all([partial(write_queue, parts, for_queue, folder)])
    remove(parts.folder)
    remove(judged.folder / PENDING_SCORES)
    tally = reduce(Tally.merge, [part.tally for part in ranked])
    mended = [case for part in ranked for case in part.mended]
    return Ranking(tally, queue, mended)


def _prepare(judged: Parts, parts: Parts, folder: Path, workers: Workers) -> None:
    """Remove what an earlier attempt left, and judge again if it has used up the scores."""
    for path in (parts.folder, *folder.glob(f"work/{EXTRACT_PREFIX}*.parquet")):
        remove(path)
    if len(list((judged.folder / PENDING_SCORES).glob("[0-9]*"))) < judged.count:
        judged.map(judge_part, workers)


def _twin_rows(findings_file: Path) -> np.ndarray:
    """Return the rows of this batch that the findings in the file name as related."""
    column = pq.read_table(findings_file, columns=["related"])["related"]
    related = column.combine_chunks().flatten()
    return np.unique(related.filter(related.field("run").is_null()).field("row"))


def _rank_rejected(
    parts: Parts, inputs: RankInputs, folder: Path
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the findings and the scores of the rejected rows, and write their keys."""
    model = parts.model()
    rejected = read_rejected(folder / "rejected.parquet", inputs.columns)
    keys, is_cleared = identify(rejected, inputs.columns, inputs.known_records)
    is_cleared |= keys["key"].map(key_text).isin(inputs.continued.rejected)
    if len(rejected):
        write_piece(keys.assign(flagged=False), parts, parts.count, "keys")
    findings, scores = rejected_findings(
        model.fitted.ranker, model.fitted.roles.money, rejected[~is_cleared]
    )
    return with_record_ids(with_texts(findings), rejected, model.recipe.id), scores


def _join_outputs(parts: Parts, folder: Path, workers: Workers) -> None:
    """Join the parts' pieces into the run's files."""
    work = folder / "work"
    destinations = {"scores": folder, "cells": folder, "keys": work}
    if parts.count > 1:
        destinations |= {f"{EXTRACT_PREFIX}{name}": work for name in ("records", "scores", "keys")}
    workers.run_all([partial(join, parts, name, to) for name, to in destinations.items()], "files")
