"""What every flow needs: it stops when cancelled, tells of a failure, and is seen to have died.

A flow run that is going holds a lock on a marker file in the workspace. A marker whose lock is
free was left by a process that died.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from filelock import FileLock, Timeout
from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed

from micad.config import DEFAULT_FEED
from micad.runtime.notices import UNSENT, Notifier
from micad.runtime.watching import end_run, watching_run
from micad.runtime.withholding import kind_of_error, withholding
from micad.store.workspace import Workspace

_MARKER = (
    "flow-run-"  # then the flow run's id; it holds the settings file and the feed, a line each
)


@contextmanager
def supervised(notifier: Notifier, subject: str) -> Iterator[None]:
    """Watch over the flow run within the context. `subject` names it in the notice of a failure."""
    id, workspace = UUID(str(flow_run.id)), notifier.feed.workspace
    marker = workspace.folder("staging") / f"{_MARKER}{id}"
    with watching_run(id), _holding(marker), withholding(notifier.shares_values):
        marker.write_text(f"{notifier.config or ''}\n{notifier.feed.name}", "utf-8")
        try:
            mark_dead_runs(workspace)
            yield
        except Exception as error:
            text = f"The cause is {kind_of_error(error)}. The run's log has more."
            notifier.send(f"micad failed on {subject}", text)
            raise
        finally:
            marker.unlink()


def mark_dead_runs(workspace: Workspace) -> None:
    """End as Crashed each flow run whose process died. It would stay Running, and have no Retry."""
    for marker in workspace.folder("staging").glob(f"{_MARKER}*"):
        if marker.suffix != ".lock":
            with suppress(Timeout, FileNotFoundError), _holding(marker, timeout=0):
                _end_dead_run(workspace, marker)
                marker.unlink()


def on_crashed(flow: Any, flow_run: Any, state: Any) -> None:
    """Mark the dead runs. Prefect's runner or worker calls this as soon as a process has died."""
    mark_dead_runs(Workspace(flow_run.parameters["workspace"]))


@contextmanager
def _holding(marker: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a marker's lock, whose file is removed once it is released."""
    lock = FileLock(f"{marker}.lock", timeout=timeout)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        with suppress(FileNotFoundError, PermissionError):  # on Windows, another may have it open
            Path(lock.lock_file).unlink()


def _end_dead_run(workspace: Workspace, marker: Path) -> None:
    """Tell of the crash of the flow run that left this marker, and end it on the server."""
    config, _, feed = marker.read_text("utf-8").partition("\n")
    id = UUID(marker.name.removeprefix(_MARKER))
    with suppress(ObjectNotFound), get_client(sync_client=True) as client:
        dead = client.read_flow_run(id)
        if dead.state and (dead.state.is_running() or dead.state.is_crashed()):
            marker.write_text("")  # should the rest fail, it is repeated without the notice
            text = "Its process died, as one does that runs out of memory."
            notifier = Notifier(workspace.feed(feed or DEFAULT_FEED), config)
            sent = notifier.send(f"micad crashed on {dead.name}", text)
            end_run(client, id, Crashed(message=text if sent else f"{text} {UNSENT}"))
