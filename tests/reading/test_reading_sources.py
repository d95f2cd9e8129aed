"""Workbooks, JSON Lines, folders, URLs and databases."""

import base64
import errno
import hashlib
import sqlite3
import threading
import traceback
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import fsspec
import pandas as pd
import pytest
import sqlalchemy as sa

from micad.config import InputError
from micad.reading import fingerprint, is_table, is_url, redact, sources


def assert_same(result, table):
    pd.testing.assert_frame_equal(result.records[table.columns], table)


def test_a_workbook_with_a_cover_and_an_offset_table(read, claims, tmp_path):
    path = tmp_path / "claims.XLSX"
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        pd.DataFrame({"About": ["Synthetic claims"]}).to_excel(
            book, sheet_name="Cover", index=False
        )
        claims.to_excel(book, sheet_name="January", index=False, startrow=3, startcol=1)
        claims[:35].to_excel(book, sheet_name="February", index=False)
    result = read(path)
    assert_same(result, claims)
    assert result.summary.choices[str(path)] == {
        "format": "workbook",
        "sheet": "January",
        "header_line": 4,
        "passed_over": ["sheet 'Cover'", "sheet 'February'"],  # which only repeats January
    }
    assert read(path, reading={"sheet": "february"}).summary.read == 35
    with pytest.raises(InputError, match="Did you mean 'January'"):
        read(path, reading={"sheet": "Janury"})


def test_json_lines(read, claims, tmp_path):
    path = tmp_path / "claims.jsonl"
    text = claims.to_json(orient="records", lines=True, date_format="iso")
    path.write_text(text + '{"claim_id": "9', encoding="utf-8")
    result = read(path)
    assert_same(result, claims)
    assert result.rejected["reason"].tolist() == ["line 41 is not a JSON object"]


def test_files_of_different_formats_are_one_table(read, claims):
    assert_same(read(claims[:25], claims[25:].iloc[:, ::-1].to_csv(index=False, sep=";")), claims)


def test_a_partitioned_folder(read, claims, tmp_path):
    table, folder = claims.assign(office=["007"] * 20 + ["7"] * 20), tmp_path / "claims"
    table.to_parquet(folder, partition_cols=["office"], index=False)
    before = fingerprint(folder)
    (folder / "_SUCCESS").touch()
    assert_same(read(folder), table)
    assert fingerprint(folder) == before
    (folder / "office=7").rename(folder / "office=8")
    assert fingerprint(folder) != before


def test_a_corrected_file_has_a_new_fingerprint(tmp_path):
    for content in (b"a\n1\n", b"a\n2\n"):
        (tmp_path / "night.csv").write_bytes(content)
        assert fingerprint(tmp_path / "night.csv") == hashlib.sha256(content).hexdigest()
    assert fingerprint("sqlite:///claims.db") is None
    with pytest.raises(InputError, match=r"no file or folder.*Did you mean 'night.csv'"):
        fingerprint(tmp_path / "nigth.csv")


def test_a_passing_fault_of_the_disk_is_not_an_input_error(read, claims, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(sources, "read_delimited", fail)
    with pytest.raises(OSError, match="Input/output"):
        read(claims.to_csv())


def test_fsspec_files_and_folders(read, claims):
    memory = fsspec.filesystem("memory")
    memory.pipe("/reading/claims.csv", claims.to_csv(index=False).encode())
    assert_same(read("memory://reading/claims.csv"), claims)
    assert_same(read("memory://reading"), claims)
    memory.rm("/reading", recursive=True)
    with pytest.raises(InputError, match="no file or folder"):
        read("memory://reading/claims.csv")


def test_http_with_a_password(read, claims, caplog):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            known = (
                self.headers["Authorization"] == "Basic " + base64.b64encode(b"ann:sesame").decode()
            )
            self.send_response(
                {"/claims.csv": 200, "/busy.csv": 503}.get(self.path, 404) if known else 401
            )
            self.end_headers()
            self.wfile.write(claims.to_csv(index=False).encode())

    caplog.set_level("INFO")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        base = f"http://ann:sesame@127.0.0.1:{server.server_port}"
        try:
            result = read(f"{base}/claims.csv")
            with pytest.raises(InputError, match="404") as lasting:
                read(f"{base}/gone.csv")
            with pytest.raises(OSError, match="503") as passing:
                read(f"{base}/busy.csv")
        finally:
            server.shutdown()
    assert_same(result, claims)
    assert "sesame" not in f"{result.summary}{lasting.value}{passing.value}{caplog.text}"


def test_tokens_in_urls_are_used_but_never_kept(run_stages, orders, tmp_path, caplog):
    halves = {"/t.csv?code=sesame-1": orders[:120], "/t.csv?code=sesame-2": orders[120:]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(halves[self.path].to_csv(index=False).encode())

    caplog.set_level("INFO")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}{path}" for path in halves]
        try:
            run = run_stages(tmp_path, "train", *urls)
        finally:
            server.shutdown()
    assert run.manifest.rows["read"] == 200
    kept = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"t.csv?code=***" in kept
    assert b"sesame" not in kept + caplog.text.encode()


def test_sqlite(read, claims, tmp_path):
    url = f"sqlite:///{tmp_path / 'claims.db'}"
    query = {"query": "select * from claims where town not like '%:x'"}
    with pytest.raises(InputError, match="no such database file"):
        read(url, reading=query)
    with closing(sqlite3.connect(tmp_path / "claims.db")) as connection:
        claims.to_sql("claims", connection, index=False)
    for wrong, message in (
        ("select * from bills", "no such table"),
        ("drop table claims", "readonly"),
    ):
        with pytest.raises(InputError, match=message):
            read(url, reading={"query": wrong})
    with pytest.raises(InputError, match=r"reading\.query"):
        read(url)
    assert_same(read(url, reading=query), claims)


def test_postgresql(read, claims, postgres):
    engine = sa.create_engine(postgres.replace(":", "+psycopg:", 1), poolclass=sa.NullPool)
    claims.to_sql("claims", engine, index=False)
    query = """select claim_id, town, bill::numeric(9, 2), days::int,
                      paid at time zone 'UTC' as paid
               from claims where town not like '%x' order by paid;"""
    result = read(postgres, reading={"query": query})
    assert_same(result, claims)
    assert "sesame" not in result.summary.model_dump_json()
    wrong = postgres.replace("sesame", "barley")
    with pytest.raises(InputError, match="authentication failed") as refusal:
        read(wrong, reading={"query": query})
    assert "open-barley" not in "".join(traceback.format_exception(refusal.value))
    with pytest.raises(InputError, match="does not exist"):
        read(postgres, reading={"query": "select * from bills"})


def test_redact():
    cases = {
        "postgresql://ann:p@ss/w:rd@db/claims": "postgresql://ann:***@db/claims",
        "postgresql://db/claims?user=ann&password=x": "postgresql://db/claims?user=ann&password=***",
        "https://token@files:8443/a.csv?sig=x&v=1": "https://***@files:8443/a.csv?sig=***&v=***",
        "http://files:80/a.csv?code=x&jwt=y&bare": "http://files:80/a.csv?code=***&jwt=***&***",
        "s3://bucket/a.csv": "s3://bucket/a.csv",
        "C:/data/a:b@c.csv": "C:/data/a:b@c.csv",
    }
    assert {source: redact(source) for source in cases} == cases
    assert [is_url(source) for source in cases] == [True] * 5 + [False]


def test_is_table():
    tables = ["a.CSV", "in/a.tsv.gz", "a.parquet", "a.xlsx", "a.jsonl"]
    others = ["~$a.xlsx", ".a.csv", ".~lock.a.csv#", "a.csv.part", "a.tmp.csv", "a.pdf"]
    assert [name for name in tables + others if is_table(name)] == tables
