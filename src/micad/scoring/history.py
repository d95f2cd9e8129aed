"""Which earlier batches a run is compared with, and what it leaves for later ones."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from micad.checks.history import DATE
from micad.execution.workers import BUCKET
from micad.model.comparing import collected_reference
from micad.model.model import Model
from micad.schemas.stages import FeedHistory
from micad.store import history


def recall_and_remember(
    feed_history: FeedHistory, collected: Mapping[str, list[Path]]
) -> dict[str, list[Path]]:
    """Return the files of each check's history, and add this batch to that history.

    What a run adds counts only once the run has completed, and until another supersedes it.

    Args:
        collected: By check, the files with what it collected of each part of this batch.
    """
    earlier_files = {}
    for check, files in collected.items():
        table = pd.read_parquet(_last_files(files, history.MOST_RECORDS))
        month = _month_of(table, feed_history)
        earlier_files[check] = history.recall(feed_history, check, month)
        history.remember(feed_history, check, table.drop(columns=BUCKET), month)
    return earlier_files


def remember_reference(model: Model, feed_history: FeedHistory) -> None:
    """Add a model's reference to the history, where it outlives that model."""
    for check in model.across:
        if check.remembers:
            table = collected_reference(check, model)
            history.remember(feed_history, check.name, table, _month_of(table, feed_history))


def _month_of(table: pd.DataFrame, feed_history: FeedHistory) -> pd.Period:
    """Return the month under which collected records are filed: that of their median date."""
    dates = table[DATE].dropna()
    return pd.Period(dates.median() if len(dates) else feed_history.today, "M")


def _last_files(files: list[Path], rows: int) -> list[Path]:
    """Return the fewest of the last files that hold so many rows; all, if they hold fewer."""
    held = 0
    for start in reversed(range(len(files))):
        held += pq.read_metadata(files[start]).num_rows
        if held >= rows:
            return files[start:]
    return files
