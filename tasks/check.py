"""The micad stage: run every check, and turn the findings into scores."""

from pathlib import Path

from micad.config import CheckSettings
from micad.execution.stage import stage
from micad.execution.workers import Workers
from micad.schemas.stages import FeedHistory, Findings, Records, StoredFile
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
        own: Whether the model was fitted on these records, so that they are judged out of fold.
    """
    parts = Parts.of(records, model, folder / "work/micad", settings, own=own)
    entities, repeats = folder / "entities.parquet", folder / "repeats.parquet"
    for path in (parts.folder, entities, repeats):
        remove(path)
    count = records.read - records.rejected
    compared = compare_across(parts, count, history, workers)
    write_comparisons(compared, parts, folder)
    parts.map(judge_part, workers)
    return Findings(
        message=f"{count:,} records judged",
        parts=stored_file(parts.folder),
        entities=stored_file_if_any(entities),
        repeats=stored_file_if_any(repeats),
    )
