import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import httpx
import numpy as np
import pandas as pd
import pytest

from micad.config import InputError
from micad.flows.local import run_here
from micad.nights.night import Night
from micad.nights.outcomes import night_state
from micad.store.database import Database
from micad.store.workspace import Workspace
from micad.synthetic import claims

FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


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

    def ended(self, name, states=FINAL, attempt=1):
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
        return self.post(
            "/artifacts/filter",
            artifacts={"flow_run_id": {"any_": [run["id"]]}, "type": {"any_": ["markdown"]}},
        )

    def logs(self, run):
        return self.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})

    def block(self, slug, name, /, **data):
        kind = self.api.get(f"/block_types/slug/{slug}").json()["id"]
        schemas = self.post(
            "/block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind]}}
        )
        ids = {"block_type_id": kind, "block_schema_id": schemas[0]["id"]}
        self.post("/block_documents/", name=name, data=data, **ids)

    def start(self, deployment):
        (served,) = self.post("/deployments/filter", deployments={"name": {"like_": deployment}})
        return self.post(f"/deployments/{served['id']}/create_flow_run")

    def finished(self, run, attempt=1):
        def find():
            now = self.api.get(f"/flow_runs/{run['id']}").json()
            return now.get("state_type") in FINAL and now["run_count"] >= attempt and now

        return wait_for(find)

    def set_state(self, run, **state):
        self.post(f"/flow_runs/{run['id']}/set_state", state=state)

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


class Killed(BaseException):
    pass


@contextmanager
def dying_at(write):
    """From its nth write on, the process changes no file and no table, as if it had died there."""
    replace, end_transaction, left = Path.replace, Database.__exit__, [write]

    def count_write():
        left[0] -= 1
        if left[0] < 0:
            raise Killed

    def dying_replace(self, target):
        count_write()
        return replace(self, target)

    def dying_commit(self, *error):
        if self.total_changes:
            count_write()
        return end_transaction(self, *error)

    with (
        patch.object(Path, "replace", dying_replace),
        patch.object(Database, "__exit__", dying_commit),
        suppress(Killed),
    ):
        yield


@pytest.fixture(scope="session")
def killed_at():
    return dying_at


def make_orders(seed, rows=40):
    """A table that is quick to judge. Its fourth record has a wrong total."""
    random = np.random.default_rng(seed)
    count = random.integers(1, 30, rows)
    total = (count * random.normal(10, 0.5, rows)).round(2)
    total[3] *= 1000 if seed else 1
    ids = [f"S{seed}-{k:04}" for k in range(rows)]
    return pd.DataFrame({"order_id": ids, "count": count, "total": total})


class Project:
    """A folder with an inbox and a model, whose nights run in this process."""

    def __init__(self, folder):
        self.folder, self.inbox = folder, folder / "inbox"
        self.workspace = Workspace(folder / "micad-output")
        self.feed = self.workspace.feed()

    def settings(self, text="", nightly=""):
        (self.folder / "micad.toml").write_text(f"{text}\n[nightly]\nsettle_seconds = 0\n{nightly}")

    def drop(self, name, table):
        table.to_csv(self.inbox / name, index=False)
        os.utime(self.inbox / name, (time.time() - 600,) * 2)

    def night(self, meanwhile=lambda run: None):
        """Return the name of the night's state, and each batch's."""
        night = Night(self.feed, None, self.folder)
        for run in night.due_runs():
            meanwhile(run)
            with suppress(InputError, ConnectionError):
                run_here(run)
        self.outcomes = night.outcomes()
        return night_state(self.outcomes).name, {each.name: each.state for each in self.outcomes}

    def scored(self):
        """Return the ids of the records in the runs that count."""
        runs = [run for run in self.workspace.runs() if run.state == "completed"]
        tables = (pd.read_parquet(run.folder / "scores.parquet") for run in runs)
        return sorted(id for table in tables for id in table["order_id"])


@pytest.fixture(scope="session")
def orders():
    return make_orders


@pytest.fixture(scope="session")
def new_project(tmp_path_factory, run_stages):
    model = tmp_path_factory.mktemp("model")
    (model / "inbox").mkdir()
    make_orders(0, 300).to_csv(model / "history.csv", index=False)
    run_stages(model / "micad-output", "train", model / "history.csv")
    return lambda: Project(shutil.copytree(model, tmp_path_factory.mktemp("at") / "project"))


@pytest.fixture
def project(new_project):
    return new_project()
