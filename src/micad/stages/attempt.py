"""An attempt at a run, from taking its lock to recording how it ended."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version

from micad.config import InputError
from micad.stages.fit import FIT
from micad.stages.ingest import INGEST
from micad.stages.job import Job, Spread
from micad.stages.judge import MICAD, PEER_GROUPS
from micad.stages.load_model import LOAD_MODEL
from micad.stages.names import STAGES
from micad.stages.publish import PUBLISH
from micad.stages.rank import RANK
from micad.stages.report import REPORT
from micad.stages.request import given_settings
from micad.stages.retrain import COMPARE, GATHER
from micad.stages.stage import Stage
from micad.store.files import digest
from micad.store.layout import Workspace
from micad.store.runs import Run

_ALL = (INGEST, GATHER, FIT, LOAD_MODEL, PEER_GROUPS, MICAD, RANK, REPORT, COMPARE, PUBLISH)
_PACKAGES = (
    "micad",
    "numba",
    "numpy",
    "pandas",
    "pandera",
    "prefect",
    "pyarrow",
    "scikit-learn",
    "scipy",
)


def stages_of(run: Run) -> list[Stage]:
    by_name = {stage.name: stage for stage in _ALL}
    return [by_name[name] for name in STAGES[run.manifest.kind]]


@contextmanager
def attempt(workspace: Workspace, run: Run, spread: Spread) -> Iterator[Job]:
    """Yield the job, with the run held. The manifest says afterwards whether it completed."""
    with run.hold():
        manifest = run.manifest
        manifest.state, manifest.error, manifest.refused_under = "running", None, None
        manifest.package_versions = {name: version(name) for name in _PACKAGES}
        try:
            job = Job(workspace, run, spread)
            manifest.settings = job.settings.given()
            run.save()
            yield job
            manifest.state = "completed"
            run.save()
        except BaseException as error:
            manifest.state, manifest.error = "failed", str(error) or type(error).__name__
            # On a full disk the manifest stays as it was, and the run shows as crashed.
            with suppress(OSError, InputError):
                if isinstance(error, InputError):
                    manifest.refused_under = circumstances(workspace, run)
            with suppress(OSError):
                run.save()
            raise


def circumstances(workspace: Workspace, run: Run) -> str:
    """Return a hash of what could make a refused file acceptable: the settings and the model."""
    return digest(
        [given_settings(run.manifest.config, run.manifest.options).given(), workspace.current()]
    )
