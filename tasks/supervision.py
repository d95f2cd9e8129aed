"""What every flow needs: it stops when cancelled, tells of a failure, and is seen to have died."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from filelock import FileLock, Timeout
from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect.states import Crashed

from micad.report.artifacts import may_share
from micad.runtime.watching import end_run, watching_run
from micad.runtime.withholding import kind_of, withholding
from micad.store.layout import Workspace
from micad.tasks.notices import UNSENT, notify, prefect_settings

_GOING = "flow-run-"  # before a flow run's id: the lock that its process holds


@contextmanager
def supervised(workspace: Workspace, subject: str, config: Path | str | None) -> Iterator[None]:
    id = UUID(str(flow_run.id))
    mark = workspace.folder("staging") / f"{_GOING}{id}"
    with watching_run(id), FileLock(f"{mark}.lock"), withholding(shares_values(config)):
        mark.write_text(str(config or ""))
        mark_dead_runs(workspace)
        try:
            yield
        except Exception as error:
            text = f"The cause is {kind_of(error)}. The run's log has more."
            notify(config, f"micad failed on {subject}", text)
            raise
        finally:
            mark.unlink()
            Path(f"{mark}.lock").unlink()


def shares_values(config: Path | str | None) -> bool:
    """Whether a message that may quote a record can go to the server."""
    return may_share(get_current_settings().api.url, prefect_settings(config).share_values)


def mark_dead_runs(workspace: Workspace) -> None:
    """A run whose process died would stay Running for ever, and could not be retried."""
    for mark in workspace.folder("staging").glob(f"{_GOING}*[!k]"):
        with suppress(Timeout, FileNotFoundError), FileLock(f"{mark}.lock", timeout=0):
            config, id = mark.read_text(), UUID(mark.name.removeprefix(_GOING))
            with suppress(ObjectNotFound), get_client(sync_client=True) as client:
                dead = client.read_flow_run(id)
                if dead.state and (dead.state.is_running() or dead.state.is_crashed()):
                    mark.write_text("")  # should the rest fail, it is repeated without the notice
                    text = "Its process died, as one does that runs out of memory."
                    sent = notify(config, f"micad crashed on {dead.name}", text)
                    end_run(client, id, Crashed(message=text if sent else f"{text} {UNSENT}"))
            mark.unlink()
            Path(f"{mark}.lock").unlink()


def on_crashed(flow: Any, flow_run: Any, state: Any) -> None:
    """Prefect's runner or worker calls this as soon as a run's process has died."""
    mark_dead_runs(Workspace(flow_run.parameters["workspace"]))
