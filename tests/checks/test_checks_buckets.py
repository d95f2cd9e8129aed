"""A batch of millions is compared in buckets. Here the buckets are made small."""

import os
from contextlib import suppress

import httpx
import pandas as pd
import psutil
import pytest
from distributed import Client

from micad import Detector
from micad.config import Settings
from micad.config.operations import ComputeSettings
from micad.execution.cluster import Cluster
from micad.model import comparing
from micad.reading.sources import open_source
from micad.synthetic import ledger


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(comparing, "BUCKET_RECORDS", 1000)
    table, faults = ledger(3000, seed=2)
    twin = table.drop(faults.index).drop_duplicates("amount", keep=False).nlargest(1, "amount")
    other = table[table["vendor"] != twin["vendor"].item()].iloc[-1]
    again = twin.assign(**other[["vendor", "category", "bank_account"]], payment_id="P29999999")
    return pd.concat([table, again], ignore_index=True), faults


def test_buckets_find_the_duplicates_within_and_across_parties(table):
    table, faults = table
    found = Detector(id="payment_id").fit_score(table).findings.query("check == 'duplicate'")
    assert 3000 in set(found["row"])
    assert faults.index[faults == "paid twice"].isin(found["row"]).mean() >= 0.8


@pytest.mark.parametrize("dask", [None, pytest.param("local", marks=pytest.mark.server)])
def test_chunks_and_workers_change_no_result(table, run_stages, tmp_path, dask, threads):
    (path := tmp_path / "parts").mkdir()
    for start in range(0, 3001, 1100):
        table[0][start : start + 1100].to_parquet(path / f"part-{start:04}.parquet")
    compute = {"chunk_rows": 1000, "dask": dask}
    run = run_stages(tmp_path / "out", "run", path, id="payment_id", compute=compute)
    wanted = Detector(id="payment_id").fit_score(table[0])
    scores = pd.read_parquet(run.folder / "scores.parquet")
    assert list(scores["score"]) == list(wanted.rows["score"])
    found = pd.read_parquet(run.folder / "findings.parquet")
    assert list(found["message"]) == list(wanted.findings["message"])


@pytest.mark.server
def test_workers_read_one_parquet_file_in_slices_to_the_same_result(table, run_stages, tmp_path):
    indexed = table[0].set_axis(pd.RangeIndex(500, 3501, name="line"))
    indexed.to_parquet(path := tmp_path / "ledger.parquet", row_group_size=400)
    runs = [
        run_stages(tmp_path / str(dask), "run", path, compute={"chunk_rows": 1000, "dask": dask})
        for dask in (None, "local")
    ]
    assert len(list((runs[1].folder / "work/records.parquet").iterdir())) == 3
    for name in ("scores", "findings", "work/records"):
        here, there = (pd.read_parquet(run.folder / f"{name}.parquet") for run in runs)
        pd.testing.assert_frame_equal(here, there)


def test_a_parquet_file_with_an_outline_is_not_sliced(table, tmp_path):
    lines = table[0][["payment_id", "vendor", "paid_on", "amount"]].copy()
    lines.to_parquet(plain := tmp_path / "plain.parquet", row_group_size=400)
    lines.loc[lines.index % 3 > 0, ["payment_id", "vendor", "paid_on"]] = None
    lines.to_parquet(outline := tmp_path / "outline.parquet", row_group_size=400)
    for path, count in ((plain, 3), (outline, 1)):
        with open_source(str(path), Settings().reading, {}, slice_rows=1000) as tables:
            assert len(tables) == count


@pytest.mark.server
def test_a_local_cluster_listens_on_loopback_and_serves_no_stranger():
    with Cluster(ComputeSettings(dask="local")) as cluster:
        assert cluster.client.scheduler.address.startswith("tls://127.0.0.1:")
        processes = [psutil.Process(pid) for pid in cluster.client.run(os.getpid).values()]
        ports = [c.laddr for p in processes for c in p.net_connections() if c.status == "LISTEN"]
        ports.append(("127.0.0.1", cluster.client.cluster.scheduler.http_server.port))
        assert {host for host, _ in ports} == {"127.0.0.1"}
        for _, port in ports:
            with suppress(httpx.TransportError):
                assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_error
        with pytest.raises(OSError):
            Client(cluster.client.scheduler.address.replace("tls", "tcp"), timeout=1)
