"""An attempt at a run, from taking its lock to recording how it ended."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from micad.config import InputError, settings_file
from micad.store.address import note_flow_run
from micad.store.files import FORMAT_VERSION, discard, text_of
from micad.store.layout import Workspace
from micad.store.ledger import batch_key, ledger
from micad.store.runs import Run
from micad.tasks.cluster import Cluster
from micad.tasks.ingest import content_hash
from micad.tasks.job import Job
from micad.tasks.request import stored_settings
from micad.tasks.runner import NoBatch, NothingToDo, Runner, Superseded
from micad.tasks.superseding import replaced_by, supersede_others
from micad.tasks.watermark import move_watermark

_NUMERICAL = ("numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_PACKAGES = sorted(["micad", "pandera", "prefect", *_NUMERICAL])


@contextmanager
def attempt(
    workspace: Workspace, run: Run, runner: Runner, flow_run: str | None = None
) -> Iterator[Job]:
    """Yield the job, with the run held. The manifest says afterwards whether it completed."""
    with run.hold(), ExitStack() as stack:
        manifest = run.manifest
        note_flow_run(run, flow_run)
        if why := run.superseded:
            _record(workspace, run)
            raise Superseded(why)
        manifest.state, manifest.error, manifest.refused = "running", None, False
        manifest.format_version = FORMAT_VERSION
        manifest.package_versions = {name: version(name) for name in _PACKAGES}
        if manifest.base and not manifest.config:
            found = settings_file(None, Path(manifest.base))
            manifest.config = str(found) if found else None
        try:
            source_gone = _claim(workspace, run)
            _record(workspace, run)
            job = Job(workspace, run, runner, source_gone=source_gone)
            if job.settings.compute.dask:
                job.workers = stack.enter_context(Cluster(job.settings.compute.dask))
            manifest.settings = stored_settings(job.settings)
            run.save()
            yield job
            supersede_others(job)
            manifest.state = "completed"
            manifest.scored_at = manifest.scored_at or datetime.now(UTC)
            run.save()
        except NoBatch:
            if manifest.nightly:
                with ledger(workspace) as book:
                    book.batches.pop(batch_key(run), None)
            discard(run.folder)
            raise
        except BaseException as error:
            manifest.state, manifest.error = "failed", text_of(str(error) or type(error).__name__)
            failed = [name for name, each in manifest.stages.items() if each.state == "failed"]
            manifest.refused = isinstance(error, InputError) and "ingest" in failed
            # On a full disk the manifest stays as it was, and the run shows as crashed.
            with suppress(OSError):
                if isinstance(error, NothingToDo):
                    run.supersede(str(error))
                run.save()
                _record(workspace, run)
            raise
        _record(workspace, run)


def _claim(workspace: Workspace, run: Run) -> bool:
    """Settle which batch a nightly run is about. True if it cannot be read again."""
    manifest = run.manifest
    if not manifest.from_inbox:
        return manifest.from_source and manifest.scored_at is not None
    content = content_hash(manifest.sources) if Path(manifest.sources[0]).exists() else None
    if content is None or content == manifest.input_hash or run.has_read:
        return run.has_read and content != manifest.input_hash
    with ledger(workspace) as book:  # the file was mended, and this run retried
        other = book.batches.get(content)
        if other and (other.was_scored or (other.waits and other.run not in (None, run.name))):
            raise Superseded(f"Its file has changed, and is now the batch of run {other.run}.")
        book.of(run).run, manifest.input_hash = None, content
        run.save()
    return False


def _record(workspace: Workspace, run: Run) -> None:
    """Bring the ledger up to date. After a kill just before, the next attempt does."""
    if not (run.manifest.nightly or run.manifest.supersedes):
        return
    with ledger(workspace) as book:
        if run.manifest.state == "completed":
            for batch in book.batches.values():
                if batch.run in run.manifest.supersedes:
                    batch.state, batch.why = "superseded", replaced_by(run.name)
        if run.manifest.nightly:
            batch = book.of(run)
            if run.manifest.from_source and run.state == "completed" and not batch.was_scored:
                move_watermark(workspace, run)
            if batch.run == run.name or (batch.run is None and not run.superseded):
                batch.follow(run)
