"""The rank stage: heed the verdicts, group the findings, and put the cases in order."""

from pathlib import Path

import pandas as pd

from micad.config import ModelSettings
from micad.data.keys import KnownRecords
from micad.execution.stage import stage
from micad.execution.workers import Workers
from micad.schemas.stages import (
    CheckedFeed,
    Continuations,
    Findings,
    PeerScores,
    Ranked,
    Records,
    RunFacts,
    StoredFile,
)
from micad.schemas.summary import SUMMARY
from micad.scoring.parts import Parts
from micad.scoring.ranking import rank_records
from micad.scoring.summary import summarise
from micad.store.files import stored_file, write_text
from micad.store.records import EXTRACT_PREFIX


@stage("rank")
def rank(
    records: Records,
    model: StoredFile,
    peers: PeerScores,
    findings: Findings,
    checked_feed: CheckedFeed | None,
    settings: ModelSettings,
    known_records: pd.DataFrame,
    continued: Continuations,
    facts: RunFacts,
    folder: Path,
    workers: Workers,
    *,
    own: bool,
) -> Ranked:
    """Return the run's scores, cells and findings, its queue, and the summary for the report.

    Args:
        checked_feed: None for a table that is judged against itself.
        known_records: The feed's records that have a verdict or a case: see `KnownRecords`.
        continued: The earlier cases that this batch's records continue.
        own: Whether the model was fitted on these records.
    """
    parts = Parts.of(records, model, findings.parts.path, settings, own=own)
    known, budget = KnownRecords(known_records), settings.review_budget
    ranking = rank_records(records, parts, peers, known, continued, budget, folder, workers)
    summary = summarise(ranking, records, parts, findings, checked_feed, facts, folder)
    write_text(folder / SUMMARY, summary.model_dump_json())
    extracts = sorted(folder.glob(f"work/{EXTRACT_PREFIX}*.parquet"))
    return Ranked(
        message=f"{summary.rows.flagged:,} of {summary.rows.scored:,} records flagged",
        scores=stored_file(folder / "scores.parquet"),
        cells=stored_file(folder / "cells.parquet"),
        findings=stored_file(folder / "findings.parquet"),
        record_keys=stored_file(folder / "work/keys.parquet"),
        cases=stored_file(folder / "work/cases.parquet"),
        summary=stored_file(folder / SUMMARY),
        extracts=[stored_file(path) for path in extracts],
        rows=summary.rows.model_dump(),
        mended=[case.key for case in ranking.mended],
    )
