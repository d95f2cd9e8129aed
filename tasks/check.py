"""The micad stage: run every check, and turn the findings into scores."""

from pathlib import Path

import pandas as pd

from micad.checks.base import Roles, joined
from micad.config import CheckSettings
from micad.execution.stage import stage
from micad.execution.workers import Workers
from micad.history.changes import findings_on_changes
from micad.history.known import Known, read_known
from micad.history.recalling import Recalled
from micad.schemas.stages import EarlierCase, FeedHistory, Findings, Records, StoredFile
from micad.scoring.across import compare_across
from micad.scoring.judging import judge_part, write_comparisons
from micad.scoring.parts import Parts
from micad.store.files import remove, stored_file, stored_file_if_any


@stage("micad")
def run_checks(
    records: Records,
    model: StoredFile,
    settings: CheckSettings,
    master_lists: list[str | None],
    history: FeedHistory | None,
    broken: list[str],
    earlier_cases: list[EarlierCase],
    folder: Path,
    workers: Workers,
    *,
    own: bool,
) -> Findings:
    """Compare the records with each other and with earlier ones, and then judge each of them.

    Args:
        settings: With the exceptions that are in force today.
        master_lists: A hash of each list that the settings name, so that a change redoes the stage.
        history: The feed's earlier batches, which this one joins. A `run` has and leaves none.
        broken: The columns that a feed incident has broken in this batch.
        earlier_cases: Those of the records that have changed.
        own: Whether the model was fitted on these records, so that they are judged out of fold.
    """
    parts = Parts.of(records, model, folder / "work/micad", settings, own=own)
    entities, repeats = folder / "entities.parquet", folder / "repeats.parquet"
    for path in (parts.folder, entities, repeats):
        remove(path)
    count = records.judged
    if history and records.known:
        known, judging = read_known(records.known.path, broken), parts.model()
        inputs: list[object] = [model.sha256, settings.amount, settings.materiality, master_lists]
        recalled = Recalled.of(history, known.versions, judging, inputs)
        compared = compare_across(parts, count, recalled, workers)
        on_changes = _findings_on_changes(known, history, earlier_cases, judging.fitted.roles)
        compared.findings = joined([compared.findings, on_changes])
    else:
        compared = compare_across(parts, count, None, workers)
    write_comparisons(compared, parts, folder)
    parts.map(judge_part, workers)
    return Findings(
        message=f"{count:,} records judged",
        parts=stored_file(parts.folder),
        entities=stored_file_if_any(entities),
        repeats=stored_file_if_any(repeats),
    )


def _findings_on_changes(
    known: Known, history: FeedHistory, earlier_cases: list[EarlierCase], roles: Roles
) -> pd.DataFrame:
    """Return the findings on the batch's changes. A column that was broken had to change."""
    changes = known.changes
    for entry in history.entries:
        if entry.broken:
            was_broken = (changes["former_run"] == entry.run) & changes["variable"].isin(
                entry.broken
            )
            changes = changes[~was_broken]
    return findings_on_changes(changes, earlier_cases, roles)
