"""Which earlier batches a run is compared with, and what it leaves for later ones."""

from collections.abc import Mapping
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from micad.checks.history import DATE
from micad.store import history
from micad.tasks.job import Job
from micad.tasks.runner import BUCKET


def history_inputs(job: Job) -> Any:
    return [run.name for run in job.earlier()]


def earlier_batches(job: Job, collected: Mapping[str, list[Path]]) -> dict[str, list[Path]]:
    """Return each check's history, and add what it collected. A `run` has and leaves none.

    What a run left counts only once it has completed, and until another supersedes it.
    """
    run, workspace = job.run, job.workspace
    if run.manifest.kind != "score":
        return {}
    counting = {each.name for each in job.earlier()}
    without = {each.name for each in workspace.run_folders()} - counting
    earlier = {}
    for name, files in collected.items():
        # Of a batch that is longer than any history, only the end could be recalled.
        before = np.cumsum([0, *(pq.read_metadata(file).num_rows for file in files[:0:-1])])[::-1]
        table = pd.read_parquet(list(compress(files, before < history.MOST_RECORDS)))
        dates = table[DATE].dropna()
        month = pd.Period(dates.median() if len(dates) else run.manifest.created.date(), "M")
        earlier[name] = history.recall(workspace, run, name, month, without)
        history.remember(workspace, run, name, table.drop(columns=BUCKET), month)
    return earlier
