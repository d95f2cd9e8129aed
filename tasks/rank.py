"""The rank stage: heed the verdicts, group the findings, and describe the cases of the queue.

Beside the outputs it leaves `work/keys.parquet` (each row's `key`, `label`, and its flag before
verdicts), `work/cases.parquet` (every case, best first) and the summary that the report renders.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.core.sampling import lots
from micad.feedback.identity import Verdicts, record_keys
from micad.model.tally import Tally
from micad.ranking.groups import with_groups
from micad.ranking.queue import queue_of
from micad.ranking.rejected import rejected_findings
from micad.schemas.columns import LABEL, ROW
from micad.schemas.findings import FINDINGS, read_findings, with_texts, write_findings
from micad.schemas.outputs import CELLS, SCORES, id_name
from micad.schemas.summary import SUMMARY
from micad.store import history
from micad.store.files import atomic, digest, write_text
from micad.store.records import pick, read_parts, read_rejected
from micad.store.verdicts import history as verdict_history
from micad.tasks.job import Job
from micad.tasks.judge import part_file
from micad.tasks.stage import stage
from micad.tasks.summary import summarise, trend

_SAMPLE_ROWS = 20_000
_OUTPUTS = ("scores.parquet", "cells.parquet", "findings.parquet")


def _inputs(job: Job) -> Any:
    verdicts = verdict_history(job.workspace)[["key", "verdict"]].fillna("").to_numpy().tolist()
    nights = [night.model_dump() for night in trend(job.earlier())]
    return [job.settings_of("metrics", "review_budget"), digest(verdicts), nights]


@stage("rank", *_OUTPUTS, "work/keys.parquet", "work/cases.parquet", SUMMARY, inputs=_inputs)
def rank(job: Job) -> str:
    run, ingested, model = job.run, job.ingested(), job.model()
    verdicts, columns = Verdicts(verdict_history(job.workspace)), ingested.columns
    tally = Tally(model, seed=digest(run.manifest.input_hash))
    found, flagged, samples = [], [], []
    with (
        _parquet(run.folder / "scores.parquet") as write_scores,
        _parquet(run.folder / "cells.parquet") as write_cells,
        _parquet(run.work / "keys.parquet") as write_keys,
    ):
        for part, records in enumerate(read_parts(job.records)):
            keys = _keys(records, job, verdicts)
            parts = (part_file(run.work / name, part) for name in ("micad", "peer-groups"))
            rows = pd.concat(map(pd.read_parquet, parts), axis=1)
            cleared = records[ROW][keys.pop("cleared")]
            write_keys(keys := keys.assign(flagged=rows["flagged"]))
            rows.loc[cleared.index, ["flagged", "reason"]] = False, ""
            rows = _named(rows, records, model.recipe.id)
            cells = pd.read_parquet(part_file(run.work / "micad", part, "cells"))
            write_scores(SCORES.validate(rows))
            write_cells(CELLS.validate(cells[~cells["row"].isin(cleared)].drop(columns="words")))
            own = read_findings(part_file(run.work / "micad", part, "findings"))
            own = own[~own["row"].isin(cleared)]
            found.append(_with_ids(own, records, model.recipe.id))
            flagged.append(rows["score"].set_axis(rows["row"])[rows["flagged"].to_numpy()])
            samples.append(
                records[lots(tally.records, len(rows)) < _SAMPLE_ROWS / ingested.accepted]
            )
            tally.add(rows, keys)
        refused = read_rejected(run.folder, columns)
        keys = _keys(refused, job, verdicts)
        broken, scores = rejected_findings(
            model.fitted.ranker, model.fitted.roles, refused[~keys.pop("cleared")]
        )
        if len(refused):
            write_keys(keys.assign(flagged=False))
            found.append(_with_ids(with_texts(broken), refused, model.recipe.id))

    every = pd.concat([each for each in found if len(each)] or found[:1], ignore_index=True)
    sample, kept = pd.concat(samples), every[every["held"].isna()]
    kept = with_groups(
        kept, columns, sample, ingested.accepted, lambda rows: pick(job.records, ROW, rows)
    )
    _write_findings(kept, job)
    cases = queue_of(kept, pd.concat([*flagged, scores]))
    with atomic(run.work / "cases.parquet") as draft:
        cases.to_parquet(draft, index=False)
    counts = {"read": ingested.read, "scored": ingested.accepted, "rejected": ingested.rejected}
    run.manifest.rows = {**counts, "flagged": tally.flagged, "cleared": tally.cleared}
    summary = summarise(job, model, tally, cases, kept, every["held"].value_counts().to_dict())
    write_text(run.folder / SUMMARY, summary.model_dump_json())
    for name in run.manifest.supersedes:
        history.forget(job.workspace, name)
    return f"{tally.flagged:,} of {ingested.accepted:,} records flagged"


def _keys(records: pd.DataFrame, job: Job, verdicts: Verdicts) -> pd.DataFrame:
    """A verdict comes before the table's own label, and only a verdict clears a record."""
    columns = job.ingested().columns
    keys = verdicts.on(records, columns)
    labels = keys["label"].fillna(records[LABEL]) if LABEL in records else keys["label"]
    own = {"row": records[ROW], "key": record_keys(records, columns), "cleared": keys["label"] == 0}
    return keys.assign(label=labels, **own)


def _named(rows: pd.DataFrame, records: pd.DataFrame, name: str | None) -> pd.DataFrame:
    if name and name in records:
        rows.insert(0, id_name(name, rows.columns), records[name])
    rows.insert(0, "row", records[ROW])
    return rows


def _with_ids(found: pd.DataFrame, records: pd.DataFrame, name: str | None) -> pd.DataFrame:
    ids = records[name] if name in records else pd.Series(np.nan, records.index)
    return found.assign(id=ids.astype(object).set_axis(records[ROW]).reindex(found["row"]).array)


def _write_findings(found: pd.DataFrame, job: Job) -> None:
    """The ids have their own type, unless a rejected row holds one of another."""
    table = FINDINGS.validate(found[list(FINDINGS.columns)])
    name = next((column.name for column in job.ingested().columns if column.role == "id"), None)
    if name:
        ids = found["id"].convert_dtypes()
        table.insert(
            1, id_name(name, table.columns), ids.astype("str") if ids.dtype == object else ids
        )
    with atomic(job.run.folder / "findings.parquet") as draft:
        write_findings(table.sort_values("row", kind="stable"), draft)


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
