"""Building a feed's history from the runs that an earlier micad stored, in their order.

That micad let a file supersede its namesake. Such a run gets its cases back, unless the very same
file was scored again. What later files have put right is then `mended`.
"""

import logging
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from micad.cases.continuing import continue_cases
from micad.config import InputError
from micad.data.finding import find_roles
from micad.data.recognition import Recognition
from micad.execution.workers import Workers
from micad.feedback.recording import Recorder, record_earlier_runs
from micad.history.earlier_cases import cases_in_history, cases_outside_history
from micad.history.remembering import history_of, remember_training, write_entry
from micad.history.sifting import sift
from micad.model.model import numbered
from micad.reading import Ingested
from micad.schemas.findings import read_findings
from micad.schemas.stages import EarlierCase
from micad.store import batches, history
from micad.store.changes import Revision, Sequel, store_sequel
from micad.store.exceptions import reopen_cases_of_ended_exceptions
from micad.store.feeds import Feed
from micad.store.files import read_json, write_json
from micad.store.models import read_recipe, trainings_of_models
from micad.store.runs import Run
from micad.store.stage_files import FEED_CHECK, INGESTED, RECORDS, UNPUBLISHED, records_in
from micad.store.standing import refresh_cases
from micad.store.workspace import Workspace

log = logging.getLogger("micad")


def catch_up_with_all(workspace: Workspace) -> None:
    """Bring the cases up to date with the runs and the day, and `catch_up` where that is due."""
    record_earlier_runs(workspace)
    reopen_cases_of_ended_exceptions(workspace)
    for feed in workspace.stored_feeds():
        if _unremembered(feed):
            with feed.lock("history"):
                catch_up(feed)


def catch_up(feed: Feed) -> None:
    """Add the runs that the migration has listed to the history. Hold the feed's lock `history`.

    Each is struck off after it has been added, so after a kill the next call carries on.
    """
    names = _unremembered(feed)
    if not names:
        return
    log.warning("Rebuilding the history of the feed from its %d stored runs.", len(names))
    record_earlier_runs(feed.workspace)
    last_of_file = {
        run.manifest.input_hash: run.name
        for run in feed.runs()
        if run.manifest.kind == "score" and run.manifest.state == "completed"
    }
    for name in names:
        try:
            run = feed.find_run(name)
            if run is None or not (run.folder / RECORDS).exists():
                _remember_reference(feed, name)
            elif run.manifest.kind == "train":
                records = records_in(run.folder, run.manifest.input_hash)
                recognition = _recognition(run.model_folder())
                remember_training(feed, name, records, recognition, Workers())
            elif last_of_file[run.manifest.input_hash] == name:
                _restore_cases(run)
                _remember_batch(run)
        except (InputError, ValueError, FileNotFoundError, pa.ArrowException) as error:
            log.warning("The records of run %s cannot join the history: %s", name, error)
        with feed.workspace.database(write=True) as database:
            database.do("delete from unremembered_runs where run = ?", name)
    _remove_old_files(feed)


def _unremembered(feed: Feed) -> list[str]:
    with feed.workspace.database() as database:
        query = "select run from unremembered_runs where feed = ? order by run"
        return database.column(query, feed.name)


@cache
def _recognition(model: Path) -> Recognition:
    """Return how a stored model's records are known again. That needs no fit."""
    recipe = read_recipe(model)
    return Recognition.of(recipe, find_roles(recipe), [column.name for column in recipe.columns])


def _remember_reference(feed: Feed, training: str) -> None:
    """Remember the records that the model of a deleted training has kept.

    Raises InputError if no model is from that run.
    """
    folder = trainings_of_models(feed).get(training)
    if folder is None:
        raise InputError("they were deleted.")
    whole = _recognition(folder)
    recipe, kept = whole.recipe, numbered(whole.recipe.longest_with(whole.recipe.variables))
    columns = [column for column in recipe.columns if column.name in kept]
    ingested = Ingested(
        columns=columns, read=len(kept), accepted=len(kept), rejected=0, causes={}, choices={}
    )
    with TemporaryDirectory(dir=feed.folder("staging")) as as_run:
        write_json(Path(as_run, INGESTED), ingested.model_dump(mode="json"))
        kept.to_parquet(Path(as_run, RECORDS), index=False)
        recognition = Recognition.of(recipe, whole.roles, kept.columns)
        remember_training(feed, training, records_in(Path(as_run), None), recognition, Workers())
    if len(kept) < recipe.records:
        log.warning(
            "The training %s was deleted, so the history has only the %d of its %d records that "
            "its model kept. Train on that table again for the rest.",
            *(training, len(kept), recipe.records),
        )


def _restore_cases(run: Run) -> None:
    """Let a run count again that another file has superseded, and record its cases anew."""
    with run.feed.workspace.database(write=True) as database:
        if batches.why_superseded(database, run.name) and "export" in run.manifest.stages:
            (run.folder / UNPUBLISHED).touch()
        batches.restore(database, run.name)
        has_cases = database.value("select 1 from sightings where run = ? limit 1", run.name)
    if not has_cases:
        Recorder(run, run.summary()).record([], Sequel())


def _remember_batch(run: Run) -> None:
    """Add a scored run's records to the history, and close the cases that they have mended."""
    feed, seen = run.feed, history_of(run)
    run.manifest.supersedes = []  # those runs count again, and it may mend their cases
    records = records_in(run.folder, run.manifest.input_hash)
    whole = _recognition(feed.model_folder(str(run.manifest.model_version)))
    recognition = Recognition.of(whole.recipe, whole.roles, [c.name for c in run.columns()])
    sifted = sift(records.table.path, seen, recognition, Workers())
    incidents = read_json(run.folder / FEED_CHECK)["incidents"]
    broken = [incident["column"] for incident in incidents if incident["column"]]

    changes = sifted.changes[~sifted.changes["variable"].isin(broken)]
    cases = cases_outside_history(run, records, lambda: recognition)
    cases += cases_in_history(run, seen, sifted.versions, changes)
    sequel = Sequel(_revisions(run, list({case.key: case for case in cases}.values()), recognition))
    sequel.entry = write_entry(seen, run.name, records, sifted.all_versions(), broken)
    with feed.workspace.database(write=True) as database:
        refresh_cases(database, store_sequel(database, feed.name, run.name, sequel, [run.name]))


def _revisions(run: Run, cases: list[EarlierCase], recognition: Recognition) -> list[Revision]:
    """Return what a stored run says of earlier cases. One of format 1 has no findings to go by."""
    file = run.folder / "findings.parquet"
    mended: list[EarlierCase] = []
    if cases and file.exists():
        findings = read_findings(file, rows=[case.row for case in cases]).assign(held=None)
        _, mended = continue_cases(cases, findings, set(), run.columns(), recognition.roles)
    return [Revision(case, case in mended) for case in cases]


def _remove_old_files(feed: Feed) -> None:
    """Remove what format 2 kept for the checks, unless it is all that is left of a run."""
    with feed.workspace.database() as database:
        counted = {entry.run for entry in history.entries(database, feed.name)}
        counted.update(batches.superseded_runs(database))
    lost = set()
    for file in history.files_of_format_2(feed.folder("history")):
        run = feed.find_run(file.stem)
        if file.stem in counted or (run and run.manifest.state != "completed"):
            file.unlink()
        else:
            lost.add(file.stem)
    if lost:
        log.warning(
            "The records of %d deleted runs are gone. Their payments still count as history, but a "
            "new version of one is not known as that.",
            len(lost),
        )
