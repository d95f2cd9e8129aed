"""The rank stage: join the detectors' parts, heed the verdicts, and pick the queue.

Beside the outputs it leaves `work/keys.parquet` (each record's `row`, `key`, `label`, and its flag
before verdicts) and `work/queue.parquet` (the top flagged rows of `scores.parquet`, best first).
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.feedback.verdicts import latest_verdicts, record_keys
from micad.schemas.columns import LABEL, ROW
from micad.schemas.outputs import CELLS, SCORES, id_name
from micad.stages.collective import Collective
from micad.stages.job import Job
from micad.stages.judge import part_file
from micad.stages.stage import Stage
from micad.store.files import atomic, digest
from micad.store.records import read_parts


def _inputs(job: Job) -> Any:
    verdicts = latest_verdicts(job.workspace)
    return [job.settings.review_budget, digest([verdicts.index.tolist(), verdicts.tolist()])]


def _work(job: Job) -> str:
    run, ingested, model = job.run, job.ingested(), job.model()
    verdicts, collective = latest_verdicts(job.workspace), Collective(model, ingested.columns)
    wanted = [
        ROW,
        LABEL,
        *(c.name for c in ingested.columns if c.role in ("id", "variable")),
        *collective.needs,
    ]
    queue: list[pd.DataFrame] = []
    flagged = cleared = 0
    with (
        _parquet(run.folder / "scores.parquet") as write_scores,
        _parquet(run.folder / "cells.parquet") as write_cells,
        _parquet(run.work / "keys.parquet") as write_keys,
    ):
        for part, records in enumerate(read_parts(job.records, wanted)):
            parts = [
                pd.read_parquet(part_file(run.work / name, part))
                for name in ("micad", "peer-groups")
            ]
            rows = pd.concat(parts, axis=1)
            if model.id and model.id in records:
                rows.insert(0, id_name(model.id, rows.columns), records[model.id])
            rows.insert(0, "row", records[ROW])
            keys = record_keys(records, ingested.columns)
            verdict = pd.Series(verdicts.reindex(keys).to_numpy())
            label = verdict.fillna(records[LABEL]) if LABEL in records else verdict
            write_keys(
                pd.DataFrame(
                    {"row": rows["row"], "key": keys, "label": label, "flagged": rows["flagged"]}
                )
            )

            passed = rows["flagged"] & (verdict == 0)
            rows["flagged"], rows["reason"] = (
                rows["flagged"] & ~passed,
                rows["reason"].mask(passed, ""),
            )
            cells = pd.read_parquet(part_file(run.work / "micad", part, "cells"))
            write_scores(SCORES.validate(rows))
            write_cells(CELLS.validate(cells[~cells["row"].isin(rows["row"][passed])]))
            flagged, cleared = flagged + int(rows["flagged"].sum()), cleared + int(passed.sum())
            queue = [
                pd.concat([*queue, rows[rows["flagged"]]]).nlargest(
                    job.settings.review_budget, "score"
                )
            ]
            collective.add(records)
    with _parquet(run.work / "queue.parquet") as write_queue:
        write_queue(queue[0].sort_values(["score", "row"], ascending=[False, True]))
    for name, table in collective.tables().items():
        with _parquet(run.folder / name) as write:
            write(table)
    counts = {"read": ingested.read, "scored": ingested.accepted, "rejected": ingested.rejected}
    run.manifest.rows = {**counts, "flagged": flagged, "cleared": cleared}
    return f"{flagged:,} of {ingested.accepted:,} records flagged"


@contextmanager
def _parquet(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that adds rows to a file, which appears once all are written."""
    with atomic(path) as draft, ExitStack() as stack:
        writers: list[pq.ParquetWriter] = []

        def write(rows: pd.DataFrame) -> None:
            table = pa.Table.from_pandas(rows, preserve_index=False)
            if not writers:
                writers.append(stack.enter_context(pq.ParquetWriter(draft, table.schema)))
            writers[0].write_table(table.cast(writers[0].schema))

        yield write


_OUTPUTS = ("scores.parquet", "cells.parquet", "entities.parquet", "repeats.parquet")
RANK = Stage("rank", _work, _inputs, (*_OUTPUTS, "work/keys.parquet", "work/queue.parquet"))
