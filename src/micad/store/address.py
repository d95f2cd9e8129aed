"""Where a workspace's review app is reached, and where a run is in Prefect's UI."""

from urllib.parse import quote

from micad.store.files import read_text, write_text
from micad.store.layout import Workspace
from micad.store.runs import Run

PORT = 4300
_FLOW_RUN = "flow-run"


def app_url(workspace: Workspace, run: Run | None = None) -> str:
    """Return the address at which the app last ran, or will by default; with a run, of its page."""
    home = read_text(workspace.root / "review/address") or f"http://127.0.0.1:{PORT}"
    return f"{home}/runs/{quote(run.name)}" if run else home


def announce(workspace: Workspace, url: str) -> None:
    write_text(workspace.folder("review") / "address", url)


def note_flow_run(run: Run, id: str | None) -> None:
    """None says that Prefect has not seen the run's last attempt."""
    if id:
        write_text(run.work / _FLOW_RUN, id)
    else:
        (run.work / _FLOW_RUN).unlink(missing_ok=True)


def flow_run_of(run: Run) -> str | None:
    return read_text(run.work / _FLOW_RUN)
