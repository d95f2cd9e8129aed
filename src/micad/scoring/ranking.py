"""The rank stage's work on the whole batch: group the findings, and put the cases in order.

Beside the outputs it leaves `work/keys.parquet` (each row's `key`, `label`, and its flag before
verdicts) and `work/cases.parquet` (every case, best first). Only findings, flagged records and a
sample are ever in memory together.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from micad.data.keys import KnownRecords, key_text
from micad.execution.workers import Workers
from micad.ranking import prevalence
from micad.ranking.queue import queue_of
from micad.ranking.rejected import rejected_findings
from micad.reading.rejected import read_rejected
from micad.schemas.columns import ROW, Column
from micad.schemas.findings import FINDINGS, as_text, with_texts, write_findings
from micad.schemas.stages import Continuations, EarlierCase, PeerScores, Records
from micad.scoring.filling import most_like_confirmed
from micad.scoring.judging import PENDING_SCORES, judge_part
from micad.scoring.part_ranking import (
    RankInputs,
    identify,
    join,
    rank_part,
    with_record_ids,
    write_piece,
)
from micad.scoring.parts import Parts, part_file
from micad.scoring.steps import grouped_findings, insert_ids
from micad.scoring.tally import Tally
from micad.store.files import atomic, digest, remove
from micad.store.records import EXTRACT_PREFIX, pick
from micad.store.stage_files import HELD_BACK, description_of


@dataclass
class Ranking:
    """What the summary needs of the rank stage.

    Attributes:
        queue: Every case, best first, as `queue_of` gives them.
        findings: Those that are shown, as `grouped_findings` gives them.
        held_back: The number of the other findings, by why they are held back.
        mended: The earlier cases' records that this batch has put right.
    """

    tally: Tally
    queue: pd.DataFrame
    findings: pd.DataFrame
    held_back: dict[str, int]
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
    inputs = RankInputs(
        judged.folder,
        peers.parts.path,
        known_records,
        continued,
        ingested.columns,
        seed=digest(records.content),
        batch_size=ingested.accepted + ingested.rejected,
        twin_rows=_twin_rows(judged.folder / "across.parquet"),
        prevalence=_measure_prevalence(judged, ingested.accepted),
    )
    ranked = parts.map(rank_part, workers, inputs)
    of_rejected, rejected_scores = _rank_rejected(parts, inputs, folder)
    _join_outputs(parts, folder, workers)

    all_findings = _concatenated([*(part.findings for part in ranked), of_rejected])
    sample = pd.concat([part.sample for part in ranked])
    records_of = partial(pick, parts.records, ROW)
    findings = grouped_findings(
        all_findings, ingested.columns, sample, ingested.accepted, records_of
    )
    scores = pd.concat([*(part.flagged_scores for part in ranked), rejected_scores])
    queue = queue_of(findings, scores)

    room = review_budget - len(queue)
    if filling := most_like_confirmed(parts, folder, room, excluded_rows=all_findings["row"]):
        findings = pd.concat([findings, filling.findings], ignore_index=True)
        queue = queue_of(findings, pd.concat([scores, filling.scores]))

    _write_findings(findings, ingested.columns, folder)
    _write_held_back(all_findings, folder)
    with atomic(folder / "work/cases.parquet") as draft:
        queue.to_parquet(draft, index=False)
    remove(judged.folder / PENDING_SCORES)
    tally = reduce(Tally.merge, [part.tally for part in ranked])
    mended = [case for part in ranked for case in part.mended]
    return Ranking(tally, queue, findings, all_findings["held"].value_counts().to_dict(), mended)


def _prepare(judged: Parts, parts: Parts, folder: Path, workers: Workers) -> None:
    """Remove what an earlier attempt left, and judge again if it has used up the scores."""
    for path in (parts.folder, *folder.glob(f"work/{EXTRACT_PREFIX}*.parquet")):
        remove(path)
    if len(list((judged.folder / PENDING_SCORES).glob("[0-9]*"))) < judged.count:
        judged.map(judge_part, workers)


def _measure_prevalence(judged: Parts, records: int) -> prevalence.Prevalence:
    """Return how common each kind of finding is, over all the parts of so many `records`."""
    files = [part_file(judged.folder, part, "findings") for part in range(judged.count)]
    tables = [pd.read_parquet(file, columns=prevalence.COLUMNS) for file in files]
    return judged.model().prevalence(_concatenated(tables), records)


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
    """Join the parts' pieces into the run's files, and remove the pieces."""
    work = folder / "work"
    destinations = {"scores": folder, "cells": folder, "keys": work}
    if parts.count > 1:
        destinations |= {f"{EXTRACT_PREFIX}{name}": work for name in ("records", "scores", "keys")}
    workers.run_all([partial(join, parts, name, to) for name, to in destinations.items()], "files")
    remove(parts.folder)


def _concatenated(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the tables as one. Empty ones are skipped, so that they change no column's type."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _write_held_back(findings: pd.DataFrame, folder: Path) -> None:
    """Write which findings were held back and why, so that an exception's page can list them."""
    held = findings[findings["held"].notna()]
    texts = ["held", "id", "check", "variable", "value"]
    held = held.assign(id=held["id"].map(as_text)).astype(dict.fromkeys(texts, "str"))
    with atomic(folder / HELD_BACK) as draft:
        held[[*texts, "row", "at_stake"]].to_parquet(draft, index=False)


def _write_findings(findings: pd.DataFrame, columns: list[Column], folder: Path) -> None:
    """Write `findings.parquet`. Its ids have their own type, or are text if they have several."""
    table = FINDINGS.validate(findings[list(FINDINGS.columns)])
    id_column = next((column.name for column in columns if column.role == "id"), None)
    if id_column:
        ids = findings["id"].convert_dtypes()
        insert_ids(table, 1, id_column, ids.astype("str") if ids.dtype == object else ids)
    with atomic(folder / "findings.parquet") as draft:
        write_findings(table.sort_values("row", kind="stable"), draft)
