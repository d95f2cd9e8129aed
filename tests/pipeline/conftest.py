import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest

from micad.synthetic import claims


def wait_for(find, seconds=180):
    """Return what `find` gives as soon as that is anything."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return found


class Server:
    """A `micad serve` in a folder of its own."""

    def __init__(self, folder, env):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        self.folder, self.log = folder, folder / "serve.log"
        with self.log.open("w") as log:
            command = [sys.executable, "-m", "micad", "serve", "--port", str(port)]
            self.process = subprocess.Popen(
                command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True
            )
        wait_for(lambda: "Serving." in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.address = f"http://127.0.0.1:{port}"
        self.login = (folder / "micad-output/prefect/login").read_text()
        self.api = httpx.Client(
            base_url=f"{self.address}/api",
            auth=tuple(self.login.split(":")),
            trust_env=False,
            timeout=60,
        )
        self.env = {
            "PREFECT_API_URL": f"{self.address}/api",
            "PREFECT_API_AUTH_STRING": self.login,
            "PREFECT_HOME": str(folder / "client"),
        }

    def post(self, path, **body):
        return (
            wait_for(
                lambda: (
                    [answer]
                    if (answer := self.api.post(path, json=body)).status_code != 503
                    else None
                )
            )[0]
            .raise_for_status()
            .json()
        )

    def flow_runs(self, name=""):
        return self.post(
            "/flow_runs/filter", flow_runs={"name": {"like_": name}}, sort="START_TIME_ASC"
        )

    def ended(self, name, states=("COMPLETED", "FAILED", "CRASHED"), attempt=1):
        def find():
            return [
                run
                for run in self.flow_runs(name)
                if run["state_type"] in states and run["run_count"] >= attempt
            ]

        return wait_for(find)[-1]

    def tasks(self, run):
        return self.post(
            "/task_runs/filter",
            flow_runs={"id": {"any_": [run["id"]]}},
            sort="EXPECTED_START_TIME_ASC",
        )

    def artifacts(self, run):
        return self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(120)


@pytest.fixture(scope="session")
def serving(clean_env):
    @contextmanager
    def serving(folder):
        server = Server(folder, clean_env)
        try:
            yield server
        finally:
            server.stop()

    return serving


@pytest.fixture(scope="session")
def until():
    return wait_for


@pytest.fixture(scope="session")
def night():
    """Write a small synthetic batch, after an optional change to it."""

    def night(path, seed, rows=300, change=lambda table: table):
        table = claims(rows, seed)[0][["claim_id", "region", "injury", "treatment", "days", "bill"]]
        path.parent.mkdir(parents=True, exist_ok=True)
        change(table.assign(claim_id=f"N{seed}" + table["claim_id"])).to_csv(path, index=False)
        return path

    return night
