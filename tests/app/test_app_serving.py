"""The app beside the other commands."""

import re
import socket
import subprocess
import sys
import time

import httpx
import pytest

from micad.store.workspace import Workspace


@pytest.mark.server
def test_serve_starts_the_app_whose_runs_link_to_prefect_and_back(
    home, reviewer, clean_env, tmp_path
):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/other.csv").write_text("a,b\n1,2\n3,4\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = f"[app]\nport = 0\n[prefect]\nport = {port}\n[nightly]\nsettle_seconds = 0\n"
    (tmp_path / "micad.toml").write_text(settings)
    command = [sys.executable, "-m", "micad", "serve", "--out", home.root]
    options = {"cwd": tmp_path, "env": clean_env, "text": True, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **options) as process:
        try:
            assert any(line.startswith("Review app: ") for line in process.stdout)
            ann, run = reviewer("ann"), home.runs()[0].name
            for _ in range(240):
                if "other.csv</a> was refused" in (page := ann.get("/").text):
                    break
                time.sleep(1)
            assert "other.csv</a> was refused" in page
            link = re.search(r'href="([^"]+)/runs/flow-run/([^"]+)"', ann.get(f"/runs/{run}").text)
            assert link[1] == f"http://127.0.0.1:{port}" and link[0] in ann.get("/runs").text
            login = tuple((home.root / "prefect/login").read_text().strip().split(":"))
            wanted = {"artifacts": {"flow_run_id": {"any_": [link[2]]}}}
            found = httpx.post(
                f"{link[1]}/api/artifacts/filter", json=wanted, auth=login, trust_env=False
            )
            assert f"{ann.base_url}/runs/{run}" in found.text
        finally:
            process.terminate()


@pytest.mark.server
def test_the_demo_judges_a_ledger_and_claims_and_says_how_to_open_the_app(micad, tmp_path):
    said = micad("demo", "--rows", 600, "--out", "R&D", cwd=tmp_path).stdout
    assert said.endswith("micad open --out 'R&D'\n")
    assert "to the party 'vendor'" in said and "refunds are taken as usual" in said
    assert "to the party 'provider'" in said
    titles = [run.title.split()[1] for run in Workspace(tmp_path / "R&D").runs()]
    assert titles == ["ledger.csv", "claims.csv"]
