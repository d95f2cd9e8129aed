"""The pipeline: the stages of each kind of run, in their order. Each is a task in tasks/."""

from types import SimpleNamespace
from typing import cast

from micad.store.runs import Manifest
from micad.tasks.export import export
from micad.tasks.fit import fit
from micad.tasks.ingest import ingest
from micad.tasks.job import Job
from micad.tasks.judge import micad, peer_groups
from micad.tasks.load_model import load_model
from micad.tasks.publish import publish
from micad.tasks.rank import rank
from micad.tasks.report import report
from micad.tasks.retrain import compare, gather


def run(job: Job) -> None:
    """Fit on a table, and judge that table."""
    ingest(job)
    fit(job)
    judge(job)


def score(job: Job) -> None:
    """Judge a batch with the current model."""
    ingest(job)
    load_model(job)  # and check the feed
    judge(job)


def judge(job: Job) -> None:
    peer_groups(job)
    micad(job)  # every check; their findings become scores
    rank(job)  # verdicts, groups and cases
    report(job)
    if job.exports:
        export(job)  # to the table of [publish]


def train(job: Job) -> None:
    ingest(job)
    fit(job)
    publish(job)


def retrain(job: Job) -> None:
    gather(job)
    fit(job)
    compare(job)
    publish(job)


FLOWS = {each.__name__: each for each in (run, score, train, retrain)}


def stage_names(manifest: Manifest) -> list[str]:
    """Return the stages of a run, by going through its flow without doing them."""
    names: list[str] = []
    exports = manifest.settings.get("publish", {}).get("url")
    job = SimpleNamespace(do=lambda name, work: names.append(name), exports=exports)
    FLOWS[manifest.kind](cast(Job, job))
    return names
