"""Where a workspace's review app is reached, and where a run is in Prefect's UI."""

from urllib.parse import quote

from micad.store.files import read_text, write_text
from micad.store.runs import Run
from micad.store.workspace import Workspace

PORT = 4300
_FLOW_RUN = "flow-run"


def app_url(workspace: Workspace, run: Run | None = None) -> str:
    """Return the address at which the app last ran, or will by default; with a run, of its page."""
    home = read_text(workspace.root / "review/address") or f"http://127.0.0.1:{PORT}"
    return f"{home}/runs/{quote(run.name)}" if run else home


def save_app_url(workspace: Workspace, url: str) -> None:
    """Store the address at which the app runs, for the links that other processes make."""
    write_text(workspace.folder("review") / "address", url)


def save_flow_run_id(run: Run, id: str | None) -> None:
    """Store the id of the run's flow run. None says that Prefect has not seen its last attempt."""
    if id:
        write_text(run.work / _FLOW_RUN, id)
    else:
        (run.work / _FLOW_RUN).unlink(missing_ok=True)


def flow_run_id(run: Run) -> str | None:
    """Return the id under which Prefect knows the run's last attempt, if it does."""
    return read_text(run.work / _FLOW_RUN)
