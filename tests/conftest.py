import builtins
import gc
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from micad.core import parallel
from micad.flows.local import run_here
from micad.runs.opening import open_run
from micad.store.runs import Run
from micad.store.workspace import Workspace

threadpool_limits(1)  # pytest's workers fill the cores already

CLEAN_ENV = {
    **{name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")},
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
}


@pytest.fixture(scope="session")
def finish():
    """Take a run through its stages without Prefect, and return it as it then is."""

    def finish(run):
        run_here(run)
        return Run(run.feed, run.folder)

    return finish


@pytest.fixture(scope="session")
def run_stages(finish):
    """`run_stages(out, "run", path, id="claim_id")`: open a run with these settings; finish it."""

    def run_stages(out, kind, *sources, config=None, feed="default", **options):
        feed = Workspace(out).feed(feed)
        return finish(open_run(feed, kind, list(map(str, sources)), config, options))

    return run_stages


@pytest.fixture(scope="session")
def postgres():
    """The URL of a server on loopback whose password is `open-sesame`."""
    pytest.importorskip("psycopg")
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(found).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def call(program: str, *arguments: str) -> None:
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text("open-sesame")
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        call(
            "initdb",
            "-U",
            "analyst",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-N",
            "-E",
            "UTF8",
        )
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories='' -F"
        call("pg_ctl", "-o", options, "-l", "log", "-w", "start")
        try:
            yield f"postgresql://analyst:open-sesame@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="session")
def mariadb():
    """The URL of a server on loopback whose password is `open-sesame`."""
    pymysql = pytest.importorskip("pymysql")
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program:
        pytest.skip("MariaDB is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        options += ["--user=root"] * (os.geteuid() == 0)
        subprocess.run(
            ["mariadb-install-db", *options, "--skip-test-db"], check=True, capture_output=True
        )
        Path(folder, "first.sql").write_text(
            "grant all on *.* to analyst identified by 'open-sesame' with grant option;"
        )
        options += [f"--socket={folder}/socket", f"--init-file={folder}/first.sql"]
        options += ["--bind-address=127.0.0.1", f"--port={port}", "--character-set-server=utf8mb4"]
        with subprocess.Popen([program, *options], stderr=subprocess.DEVNULL) as server:
            try:
                while True:
                    assert server.poll() is None, "MariaDB did not start"
                    with suppress(pymysql.OperationalError):
                        login = {"user": "analyst", "password": "open-sesame"}
                        pymysql.connect(host="127.0.0.1", port=port, **login).close()
                        break
                    time.sleep(0.2)
                yield f"mariadb://analyst:open-sesame@127.0.0.1:{port}/mysql"
            finally:
                server.kill()


@pytest.fixture(scope="session")
def clean_env():
    return CLEAN_ENV


@pytest.fixture(scope="session")
def micad():
    """`micad("run", path, cwd=folder)`: run the real command, and check its exit status."""

    def micad(*arguments, cwd, status=0, env=None):
        done = subprocess.run(
            [sys.executable, "-m", "micad", *map(str, arguments)],
            cwd=cwd,
            env={**CLEAN_ENV, **(env or {})},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return micad


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox"] * root)


@pytest.fixture(autouse=True)
def one_thread(request, monkeypatch):
    """On small tables, threads only wait for each other. A test of them asks for `threads`."""
    if "threads" not in request.fixturenames and not request.node.get_closest_marker("server"):
        monkeypatch.setattr(parallel, "ThreadPoolExecutor", lambda _: nullcontext(builtins))


@pytest.fixture
def threads():
    """Keeps micad's threads."""


def pytest_collection_finish():
    """As the command does: looking for cycles among the libraries' objects is a fifth of a run."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    """Mark the tests that start a server, so that `pytest -m "not server"` leaves them out."""
    for item in items:
        if {"server", "serving", "postgres", "browser"} & set(item.fixturenames):
            item.add_marker(pytest.mark.server)
