"""An attempt at a run, from taking its lock to recording how it ended."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from micad.config import (
    InputError,
    Settings,
    given_settings,
    over_model,
    parse_settings,
    settings_file,
)
from micad.execution.cluster import Cluster
from micad.execution.runner import NoBatch, NothingToDo, Superseded
from micad.execution.workers import Workers
from micad.nights.superseding import supersede_failed_tries
from micad.nights.tracking import follow_changed_file, forget_batch, update_batch
from micad.runs.opening import storable_settings
from micad.runs.sources import is_remote, stored_source
from micad.store import batches
from micad.store.address import save_flow_run_id
from micad.store.files import FORMAT_VERSION, discard, storable_text
from micad.store.model_info import read_info
from micad.store.renames import with_renames
from micad.store.runs import Run

_NUMERICAL_PACKAGES = ("numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_PACKAGES = sorted(["micad", "pandera", "prefect", *_NUMERICAL_PACKAGES])


@contextmanager
def attempt(run: Run, flow_run_id: str | None = None) -> Iterator[tuple[Settings, Workers]]:
    """Yield the settings in force and the workers, with the run locked and marked as running.

    Afterwards the manifest and the run's batch say whether it completed, and if not, why.
    """
    with ExitStack() as afterwards, run.hold():
        save_flow_run_id(run, flow_run_id)
        if why := run.superseded:
            update_batch(run)
            raise Superseded(why)
        _mark_running(run)
        try:
            follow_changed_file(run)
            update_batch(run)
            settings = _without_passwords(run, settings_in_force(run))
            run.save(settings=storable_settings(settings))
            with _workers(settings) as workers:
                yield settings, workers
            supersede_failed_tries(run)
            run.save(state="completed", scored_at=run.manifest.scored_at or datetime.now(UTC))
        except NoBatch:
            forget_batch(run)
            afterwards.callback(discard, run.folder)  # Windows cannot while its lock is held
            raise
        except BaseException as error:
            # On a full disk the manifest stays as it was, and the run shows as crashed.
            with suppress(OSError):
                _record_failure(run, error)
            raise
        update_batch(run)


def settings_in_force(run: Run) -> Settings:
    """Return the run's settings as they are now: its model's, its file's, and its options.

    A run that has done no stage yet takes the feed's current model. Later it stays with that.
    """
    manifest = run.manifest
    if manifest.config and not Path(manifest.config).exists():
        settings = given_settings(None, manifest.settings)
    else:
        settings = given_settings(manifest.config, manifest.options, run.feed.name)
    if manifest.is_other_table:
        return settings.for_any_table()
    if manifest.kind not in ("score", "retrain"):
        return settings
    if not any(stage.state == "completed" for stage in manifest.stages.values()):
        manifest.model_version = run.feed.require_current()
    remembered = read_info(run.feed.model_folder(str(manifest.model_version))).settings
    remembered.get("reading", {}).pop("query", None)  # it would fetch the history again
    if manifest.config:  # an exception that was taken out of the file must not live on
        remembered.pop("exceptions", None)
    return with_renames(over_model(settings, remembered), run.feed)


def _without_passwords(run: Run, settings: Settings) -> Settings:
    """Return the settings with the related tables' URLs as they may be stored, in a model too."""
    urls = {
        name: {"source": stored_source(run.feed, table.source)}
        for name, table in settings.tables.items()
        if table.source and is_remote(table.source) and "***" not in table.source
    }
    return parse_settings(settings.given(), {"tables": urls}) if urls else settings


def _mark_running(run: Run) -> None:
    """Clear the last attempt's error, and take up a micad.toml that has appeared since."""
    manifest = run.manifest
    run.note_cancelled(False)
    manifest.state = "running"
    manifest.error = None
    manifest.refused = False
    manifest.format_version = FORMAT_VERSION
    manifest.package_versions = {name: version(name) for name in _PACKAGES}
    if manifest.base and not manifest.config:
        file = settings_file(None, Path(manifest.base))
        manifest.config = str(file) if file else None


def _workers(settings: Settings) -> AbstractContextManager[Workers]:
    """Return a context with Dask's workers if the settings name a cluster, or else with threads."""
    compute = settings.compute
    return Cluster(compute) if compute.dask else nullcontext(Workers(compute))


def _without_upload_folder(run: Run, message: str) -> str:
    """Return a message that names a file from the app as its user does, and not by its copy."""
    for source in run.manifest.sources if run.manifest.from_app else ():
        message = message.replace(source, Path(source).name)
    return message


def _record_failure(run: Run, error: BaseException) -> None:
    """Note in the manifest and in the run's batch that the attempt ended with `error`."""
    ingest = run.manifest.stages.get("ingest")
    run.save(
        state="failed",
        error=storable_text(_without_upload_folder(run, str(error)) or type(error).__name__),
        refused=isinstance(error, InputError) and ingest is not None and ingest.state == "failed",
    )
    if isinstance(error, NothingToDo):
        with run.feed.workspace.database(write=True) as database:
            batches.supersede(database, [run.name], str(error))
    update_batch(run)
