"""An attempt at a run, from taking its lock to recording how it ended."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version

from micad.config import InputError, given_settings
from micad.store.files import FORMAT_VERSION, digest
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.tasks.cluster import Cluster
from micad.tasks.job import Job
from micad.tasks.runner import Runner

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


@contextmanager
def attempt(workspace: Workspace, run: Run, runner: Runner) -> Iterator[Job]:
    """Yield the job, with the run held. The manifest says afterwards whether it completed."""
    with run.hold(), ExitStack() as stack:
        manifest = run.manifest
        manifest.state, manifest.error, manifest.refused_under = "running", None, None
        manifest.format_version = FORMAT_VERSION
        manifest.package_versions = {name: version(name) for name in _PACKAGES}
        try:
            job = Job(workspace, run, runner)
            if job.settings.compute.dask:
                job.workers = stack.enter_context(Cluster(job.settings.compute.dask))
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
