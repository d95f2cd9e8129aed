"""Which earlier batches a run is compared with, and what it leaves for later ones."""

from collections.abc import Mapping
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from micad.checks.history import DATE
from micad.execution.workers import BUCKET
from micad.schemas.stages import FeedHistory
from micad.store import history


def earlier_batches(
    feed_history: FeedHistory, collected: Mapping[str, list[Path]]
) -> dict[str, list[Path]]:
    """Return the files of each check's history, and add to that what it `collected` of this batch.

    What a run left counts only once it has completed, and until another supersedes it.
    """
    earlier = {}
    for name, files in collected.items():
        # Of a batch that is longer than any history, only the end could be recalled.
        before = np.cumsum([0, *(pq.read_metadata(file).num_rows for file in files[:0:-1])])[::-1]
        table = pd.read_parquet(list(compress(files, before < history.MOST_RECORDS)))
        dates = table[DATE].dropna()
        month = pd.Period(dates.median() if len(dates) else feed_history.today, "M")
        earlier[name] = history.recall(feed_history, name, month)
        history.remember(feed_history, name, table.drop(columns=BUCKET), month)
    return earlier
