"""Kills, a full disk, two runs at once, and a Dask worker that dies."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from micad.store.files import checksum
from micad.store.workspace import Workspace

pytestmark = pytest.mark.server  # each starts several processes


@pytest.fixture(scope="module")
def table(tmp_path_factory, night):
    return night(tmp_path_factory.mktemp("table") / "claims.csv", 0, 8000)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, run_stages, table):
    return scores(run_stages(tmp_path_factory.mktemp("calm"), "run", table))


def scores(run):
    return pd.read_parquet(run.folder / "scores.parquet")


def start(folder, env, *arguments):
    command = [sys.executable, "-m", "micad", *map(str, arguments)]
    return subprocess.Popen(
        command,
        cwd=folder,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def stop_in(process, workspace, stage):
    """Freeze the process at a moment when its run's manifest says that `stage` is running."""
    while process.poll() is None:
        for path in workspace.root.glob("runs/*/manifest.json"):
            if json.loads(path.read_text())["stages"].get(stage, {}).get("state") == "running":
                process.send_signal(signal.SIGSTOP)
                return
    pytest.fail(f"{stage} was never seen running:\n{process.stdout.read()}")


def test_a_kill_during_each_stage_leaves_a_run_that_resumes_to_the_same_scores(
    tmp_path, table, undisturbed, micad, run_stages, night, clean_env
):
    workspace = Workspace(tmp_path / "micad-output")
    run_stages(workspace.root, "train", night(tmp_path / "history.csv", 1))
    earlier = run_stages(workspace.root, "score", night(tmp_path / "earlier.csv", 2))
    kept = checksum(earlier.folder), checksum(workspace.root / "models")
    for done, stage in enumerate(["ingest", "fit", "peer-groups", "micad", "rank", "report"]):
        with start(tmp_path, clean_env, *(["resume"] if done else ["run", table])) as process:
            stop_in(process, workspace, stage)
            process.kill()
        run = workspace.runs()[-1]
        assert run.state == "crashed"
        assert [each.reused for each in run.manifest.stages.values()][: max(done - 1, 0)] == [
            True
        ] * max(done - 1, 0)
        for path in run.folder.glob("[!.]*.parquet"):
            assert len(pd.read_parquet(path).columns)
    micad("resume", cwd=tmp_path)
    (_, run) = workspace.runs()
    assert run.state == "completed"
    assert scores(run).equals(undisturbed)
    assert not list(run.folder.rglob(".draft-*"))
    assert kept == (checksum(earlier.folder), checksum(workspace.root / "models"))
    assert workspace.feed().current() == "v0001"


def test_a_write_that_fails_leaves_nothing_half_done(
    tmp_path, table, undisturbed, micad, clean_env
):
    # A limit on the size of files fails a write midway, as a full disk does.
    limited = [
        "bash",
        "-c",
        'ulimit -f 40; exec "$@"',
        "-",
        sys.executable,
        "-m",
        "micad",
        "run",
        table,
    ]
    done = subprocess.run(limited, cwd=tmp_path, env=clean_env, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    (run,) = Workspace(tmp_path / "micad-output").runs()
    assert run.state == "failed"
    assert [path.name for path in run.folder.rglob("[!.]*") if path.is_file()] == ["manifest.json"]
    micad("resume", cwd=tmp_path)
    assert scores(run).equals(undisturbed)


def test_two_first_runs_in_one_workspace_do_not_harm_each_other(tmp_path, micad, night):
    path = night(tmp_path / "claims.csv", 0)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: micad("run", path, cwd=tmp_path), range(2)))
    one, other = Workspace(tmp_path / "micad-output").runs()
    assert scores(one).equals(scores(other))


def test_dask_gives_the_same_scores_though_a_worker_is_killed(
    tmp_path, table, undisturbed, clean_env
):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        command = [
            sys.executable,
            "-m",
            "dask",
            "worker",
            cluster.scheduler_address,
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
        ]
        workers = [
            subprocess.Popen(command, env=clean_env, cwd=tmp_path, stderr=subprocess.DEVNULL)
            for _ in range(2)
        ]
        try:
            client.wait_for_workers(2, timeout=120)
            pids = client.run(os.getpid)
            (tmp_path / "micad.toml").write_text(
                f'[compute]\ndask = "{cluster.scheduler_address}"\nchunk_rows = 2000'
            )
            with start(tmp_path, clean_env, "run", table) as process:
                while not (
                    busy := [worker for worker, tasks in client.processing().items() if tasks]
                ):
                    assert process.poll() is None, process.stdout.read()
                    time.sleep(0.05)
                os.kill(pids[busy[0]], signal.SIGKILL)
                assert process.wait(600) == 0, process.stdout.read()
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    (run,) = Workspace(tmp_path / "micad-output").runs()
    assert scores(run).equals(undisturbed)
