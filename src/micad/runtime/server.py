"""Finding or starting a Prefect server. Enter `connected` before Prefect is imported."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from micad.config import InputError
from micad.store.files import is_held, write_text
from micad.store.workspace import Workspace

_START_SECONDS = 180  # a first start migrates Prefect's database, which is slow under load
_DATABASE_KEYS = [f"PREFECT_{part}_DATABASE_CONNECTION_URL" for part in ("SERVER", "API")]


@dataclass
class Connection:
    """A Prefect server that may still be starting.

    Attributes:
        login: The file with the password of the workspace's own server; None for another's.
        wait: Returns once the server answers.
    """

    url: str
    login: Path | None
    wait: Callable[[], None]


@contextmanager
def connected(workspace: Workspace, *, port: int | None = None) -> Iterator[Connection]:
    """Point Prefect at the server that PREFECT_API_URL names, or else at the workspace's own.

    With `port`, start that one with its UI and scheduler. Without, join it if it is up, or start
    an embedded one on the same history. The server starts in the background: call `wait`.
    """
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "INFO" if port else "CRITICAL")
    if named := os.environ.get("PREFECT_API_URL"):
        yield Connection(named, None, lambda: _check_foreign_server(named))
        return
    home = workspace.folder("prefect")
    with ExitStack() as stack:
        starting = stack.enter_context(ExitStack())
        starting.enter_context(workspace.lock("prefect-start"))  # two migrations at once collide
        login = _configure(home)
        served = is_served(workspace)
        if served and port:
            raise InputError(
                f"`micad serve` is already running for {workspace.root}. Stop that one first."
            )
        if served:
            url, process = (home / "address").read_text(), None
        else:
            bound = _free_port(port)
            url = f"http://127.0.0.1:{bound}/api"
            if port:
                stack.enter_context(workspace.lock("serve"))
                write_text(home / "address", url)
            process = stack.enter_context(
                _server_process(home, bound, "ui" if port else "embedded")
            )
        os.environ["PREFECT_API_URL"] = url

        def wait() -> None:
            _wait_until_healthy(url, process, home / "server.log")
            starting.close()

        yield Connection(url, login, wait)


def _configure(home: Path) -> Path:
    """Keep Prefect's files in the workspace, and its server behind a password. Return that file."""
    login = home / "login"
    if not login.exists():
        write_text(login, f"micad:{secrets.token_urlsafe(18)}")
        login.chmod(0o600)
    password = (
        os.environ.get("PREFECT_SERVER_API_AUTH_STRING")
        or os.environ.get("PREFECT_API_AUTH_STRING")
        or login.read_text().strip()
    )
    os.environ["PREFECT_API_AUTH_STRING"] = os.environ["PREFECT_SERVER_API_AUTH_STRING"] = password
    os.environ.setdefault("PREFECT_HOME", str(home))
    os.environ.setdefault("PREFECT_SERVER_UI_STATIC_DIRECTORY", str(home / "ui"))
    # The password must not travel to a proxy.
    bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    os.environ["no_proxy"] = f"127.0.0.1,{bypass}".rstrip(",")
    return login


def is_served(workspace: Workspace) -> bool:
    """Return True while `micad serve` runs for this workspace."""
    return is_held(workspace.lock("serve"))


def _free_port(wanted: int | None) -> int:
    """Return `wanted` if it is free, or without it any free port. Raises InputError otherwise."""
    try:
        with socket.create_server(("127.0.0.1", wanted or 0)) as listener:
            return listener.getsockname()[1]
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {wanted}: {os.strerror(error.errno or 0)}. Choose another "
            "with --port, or set PREFECT_API_URL to join a server that is running."
        ) from None


@contextmanager
def _server_process(home: Path, port: int, mode: str) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the process of a server that ends when its input closes, and so with this process."""
    history = Path(os.environ["PREFECT_HOME"]).expanduser().absolute()
    history.mkdir(parents=True, exist_ok=True)
    overrides = {
        # These go before a .env file or a profile, which may name another project's database.
        **dict.fromkeys(_DATABASE_KEYS, "sqlite+aiosqlite:///prefect.db"),
        "PREFECT_HOME": str(history),
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{port}",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    }
    command = [sys.executable, "-P", "-m", "micad.runtime.server_process", str(port), mode]
    with (home / "server.log").open("ab") as log:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=history,
            env={**os.environ, **overrides},
            start_new_session=True,
        )
    with process:  # which closes its input, and waits
        yield process


def _wait_until_healthy(url: str, process: subprocess.Popen[bytes] | None, log: Path) -> None:
    """Return once the server answers. Raises RuntimeError if its process ends, or time runs out."""
    import httpx

    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False, verify=False) as client:
        while time.monotonic() < deadline and (process is None or process.poll() is None):
            with suppress(httpx.TransportError):
                if client.get(f"{url}/health").is_success:
                    return
            time.sleep(0.1)
    raise RuntimeError(f"Prefect's server did not start. See {log}.")


def _check_foreign_server(url: str) -> None:
    """Raise InputError unless the server that PREFECT_API_URL names answers and takes the login."""
    import httpx
    from prefect.client.orchestration import get_client

    from micad.reading.locations import redact

    try:
        with get_client(sync_client=True) as client:
            client.read_flow_runs(limit=1)
    except (httpx.HTTPError, RuntimeError):
        raise InputError(
            f"The Prefect server at {redact(url)} does not answer, or refuses the login. Start "
            "it and check PREFECT_API_AUTH_STRING, or unset PREFECT_API_URL to use micad's own."
        ) from None
