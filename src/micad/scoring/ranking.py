"""Heeding the verdicts, grouping the findings, and putting the cases in order.

Beside the outputs it leaves `work/keys.parquet` (each row's `key`, `label`, and its flag before
verdicts), `work/cases.parquet` (every case, best first).
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from micad.core.encoding import scramble
from micad.data.keys import KnownRecords
from micad.execution.workers import Workers
from micad.model.tally import Tally
from micad.ranking.groups import with_groups
from micad.ranking.queue import queue_of
from micad.ranking.rejected import rejected_findings
from micad.reading.chunks import ChunkWriter
from micad.schemas.columns import LABEL, ROW, Column
from micad.schemas.findings import FINDINGS, read_findings, with_texts, write_findings
from micad.schemas.outputs import CELLS, SCORES, id_name
from micad.schemas.stages import PeerScores, Records
from micad.scoring.filling import likeliest
from micad.scoring.judging import ROWS, judge_part
from micad.scoring.parts import Parts, part_file
from micad.store.files import atomic, digest, remove
from micad.store.records import arrow_part, pick, read_rejected, to_frame
from micad.store.stage_files import description_of

_SAMPLE_ROWS = 20_000
_MOST_QUIET = 1000  # records of a part with findings that flag none, in the extract
_EXTRACTS = ("listed_records", "listed_scores", "listed_keys")  # which `pick` reads first


@dataclass
class Ranking:
    """`cases` is the whole queue, `findings` has its findings, `held` counts those held back."""

    tally: Tally
    cases: pd.DataFrame
    findings: pd.DataFrame
    held: dict[str, int]


def rank_records(
    records: Records,
    judged: Parts,
    peers: PeerScores,
    known: KnownRecords,
    review_budget: int,
    folder: Path,
    workers: Workers,
) -> Ranking:
    """Write the outputs into the run's `folder`, and return what the summary needs."""
    ingested, model, work = description_of(records), judged.model(), folder / "work"
    for path in (work / "rank", *work.glob("listed_*.parquet")):
        remove(path)
    if len(list((judged.folder / ROWS).glob("[0-9]*"))) < judged.count:
        judged.map(judge_part, workers)
    columns = ingested.columns
    parts, seed = replace(judged, folder=work / "rank"), digest(records.content)
    share = _SAMPLE_ROWS / (ingested.accepted + ingested.rejected)
    more = known, columns, seed, share, _twins(judged.folder / "across.parquet"), peers.parts.path
    ranked = parts.map(rank_part, workers, *more)
    tallies, flagged, found, samples = (list(each) for each in zip(*ranked, strict=True))
    tally = reduce(Tally.merge, tallies)

    refused = read_rejected(folder, columns)
    keys = _keys(refused, columns, known)
    broken, scores = rejected_findings(
        model.fitted.ranker, model.fitted.roles, refused[~keys.pop("cleared")]
    )
    if len(refused):
        _leave(keys.assign(flagged=False), parts, parts.count, "keys")
        found.append(_with_ids(with_texts(broken), refused, model.recipe.id))
    targets = {"scores": folder, "cells": folder, "keys": work}
    targets |= dict.fromkeys(_EXTRACTS if parts.count > 1 else (), work)
    workers.run_all([partial(join_parts, parts, n, to) for n, to in targets.items()], "files")
    remove(parts.folder)

    every = pd.concat([each for each in found if len(each)] or found[:1], ignore_index=True)
    sample, kept = pd.concat(samples), every[every["held"].isna()]
    kept = with_groups(
        kept, columns, sample, ingested.accepted, lambda rows: pick(parts.records, ROW, rows)
    )
    cases = queue_of(kept, scores := pd.concat([*flagged, scores]))
    more, lower = likeliest(parts, folder, review_budget - len(cases), every["row"])
    if len(more):
        ids = pick(parts.records, ROW, more["row"].tolist(), [ROW, model.recipe.id or ROW])
        kept = pd.concat([kept, _with_ids(more, ids, model.recipe.id)], ignore_index=True)
        cases = queue_of(kept, pd.concat([scores, lower]))
    _write_findings(kept, columns, folder)
    with atomic(work / "cases.parquet") as draft:
        cases.to_parquet(draft, index=False)
    remove(judged.folder / ROWS)
    return Ranking(tally, cases, kept, every["held"].value_counts().to_dict())


def rank_part(
    parts: Parts,
    part: int,
    known: KnownRecords,
    columns: list[Column],
    seed: str,
    share: float,
    twins: np.ndarray,
    peers: Path,
) -> tuple[Tally, pd.Series, pd.DataFrame, pd.DataFrame]:
    """Return a part's tally, its flagged records' scores, its findings, and a `share` of it."""
    table = arrow_part(parts.records, part)
    model, records, work = parts.model(), to_frame(table), parts.folder.parent
    keys = _keys(records, columns, known)
    files = (part_file(folder, part) for folder in (work / "micad" / ROWS, peers))
    rows = pd.concat(map(pd.read_parquet, files), axis=1)
    cleared = records[ROW][keys.pop("cleared")]
    _leave(keys := keys.assign(flagged=rows["flagged"]), parts, part, "keys")
    rows.loc[cleared.index, ["flagged", "reason"]] = False, ""
    rows = _named(rows, records, model.recipe.id)
    _leave(SCORES.validate(rows), parts, part, "scores")
    cells = pd.read_parquet(part_file(work / "micad", part, "cells")).drop(columns="words")
    _leave(CELLS.validate(cells[~cells["row"].isin(cleared)]), parts, part, "cells")
    found = read_findings(part_file(work / "micad", part, "findings"))
    tally = Tally(model.fitted.ranker, seed, rows, keys)
    shown = np.r_[twins, tally.random_rows, found["row"][found["points"] == 0][:_MOST_QUIET]]
    listed = np.isin(records[ROW], shown) | rows["flagged"].to_numpy()
    for name, some in zip(
        _EXTRACTS, (table.filter(listed), rows[listed], keys[listed]), strict=True
    ):
        _leave(some, parts, part, name)
    return (
        tally,
        rows["score"].set_axis(rows["row"])[rows["flagged"].to_numpy()],
        _with_ids(found[~found["row"].isin(cleared)], records, model.recipe.id),
        records[scramble(records[ROW].to_numpy(np.uint64)) < share * 2.0**64],
    )


def join_parts(parts: Parts, name: str, to: Path) -> None:
    with atomic(to / f"{name}.parquet") as draft, ChunkWriter(draft) as writer:
        for file in sorted(parts.folder.glob(f"[0-9]*-{name}.arrow")):
            writer.write(feather.read_table(file))


def _twins(across: Path) -> np.ndarray:
    """The rows of this batch that its findings name."""
    related = pq.read_table(across, columns=["related"])["related"].combine_chunks().flatten()
    return np.unique(related.filter(related.field("run").is_null()).field("row"))


def _leave(table: pd.DataFrame | pa.Table, parts: Parts, part: int, name: str) -> None:
    with atomic(part_file(parts.folder, part, name).with_suffix(".arrow")) as draft:
        table = table if isinstance(table, pa.Table) else table.reset_index(drop=True)
        feather.write_feather(table, draft, compression="uncompressed")


def _keys(records: pd.DataFrame, columns: list[Column], known: KnownRecords) -> pd.DataFrame:
    """A verdict comes before the table's own label, and only a verdict clears a record."""
    keys = known.identify(records, columns)
    labels = keys["label"].fillna(records[LABEL]) if LABEL in records else keys["label"]
    own = {"row": records[ROW], "cleared": keys["label"] == 0}
    return keys.assign(label=labels, **own)


def _named(rows: pd.DataFrame, records: pd.DataFrame, name: str | None) -> pd.DataFrame:
    if name and name in records:
        rows.insert(0, id_name(name, rows.columns), records[name])
    rows.insert(0, "row", records[ROW])
    return rows


def _with_ids(found: pd.DataFrame, records: pd.DataFrame, name: str | None) -> pd.DataFrame:
    ids = records[name] if name in records else pd.Series(np.nan, records.index)
    return found.assign(id=ids.astype(object).set_axis(records[ROW]).reindex(found["row"]).array)


def _write_findings(found: pd.DataFrame, columns: list[Column], folder: Path) -> None:
    """The ids have their own type, unless a rejected row holds one of another."""
    table = FINDINGS.validate(found[list(FINDINGS.columns)])
    name = next((column.name for column in columns if column.role == "id"), None)
    if name:
        ids = found["id"].convert_dtypes()
        table.insert(
            1, id_name(name, table.columns), ids.astype("str") if ids.dtype == object else ids
        )
    with atomic(folder / "findings.parquet") as draft:
        write_findings(table.sort_values("row", kind="stable"), draft)
