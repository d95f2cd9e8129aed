"""Telling which runs are of the same batch: the same content, or a mended or finished file."""

from pathlib import Path

import numpy as np
import pandas as pd

from micad.feedback.identity import record_keys
from micad.store.records import read_parts
from micad.store.runs import Run
from micad.tasks.job import Job
from micad.tasks.runner import Superseded


def supersede(job: Job) -> None:
    """Note the earlier runs that this one replaces, or raise Superseded if a later replaced it."""
    run, manifest = job.run, job.run.manifest
    same = [each for each in job.batches if each.manifest.input_hash == manifest.input_hash]
    namesakes = [each for each in job.batches if _names(each) == _names(run)]
    before = [each for each in namesakes if each.name < run.name]
    for other in [] if manifest.from_source else before[-1:] + namesakes[len(before) :][:1]:
        if other not in same and _same_batch(job, other):
            same.append(other)
    if later := [each.name for each in same if each.name > run.name]:
        raise Superseded(replaced_by(later[0]))
    known = manifest.supersedes if manifest.scored_at else []
    manifest.supersedes = sorted({*known, *(each.name for each in same)})


def supersede_others(job: Job) -> None:
    """Mark the runs of the same batch: those that it mends, and earlier tries that did not end."""
    run, manifest = job.run, job.run.manifest
    for other in job.runs if manifest.kind == "score" else ():
        theirs = other.manifest
        same = theirs.input_hash == manifest.input_hash or (
            (theirs.sources, theirs.options) == (manifest.sources, manifest.options)
            and not other.has_read
        )
        given_up = same and theirs.kind == "score" and not (theirs.scored_at or theirs.nightly)
        if other.name in manifest.supersedes or (
            given_up and other.name < run.name and other.state in ("failed", "crashed")
        ):
            other.supersede(replaced_by(run.name))


def replaced_by(run: str) -> str:
    return f"The run {run} has scored this batch, or a later form of it."


def _names(run: Run) -> list[str]:
    return [Path(source).name for source in run.manifest.sources]


def _same_batch(job: Job, other: Run) -> bool:
    """The later holds most of the earlier's records, and is no window that has moved on in time."""
    if not (other.work / "keys.parquet").exists():
        return False
    theirs = pd.read_parquet(other.work / "keys.parquet", columns=["key"])["key"]
    columns, shared = job.ingested().columns, np.zeros(len(theirs), bool)
    for part in read_parts(job.records):
        shared |= theirs.isin(record_keys(part, columns)).to_numpy()
    if shared.sum() <= (len(theirs) if other.name < job.run.name else job.ingested().accepted) / 2:
        return False
    dates = [each.name for each in columns if each.kind == "date"]
    old, new = (_periods(run, dates) for run in sorted((other, job.run), key=lambda run: run.name))
    return not any(name in old and (new[name] > old[name]).all() for name in new)


def _periods(run: Run, dates: list[str]) -> pd.DataFrame:
    """The first and the last of each date."""
    parts = read_parts(run.work / "records.parquet", dates)
    ends = [part.agg(["min", "max"]) for part in parts if len(part.columns)]
    return pd.concat(ends).agg(["min", "max"]) if ends else pd.DataFrame()
