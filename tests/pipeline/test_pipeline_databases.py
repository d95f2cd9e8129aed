"""From a database and back into it, on SQLite and on a real PostgreSQL."""

from datetime import datetime, timedelta
from uuid import uuid4

import pandas as pd
import pytest
import sqlalchemy as sa

from micad import InputError
from micad.config import given_settings
from micad.execution import retries
from micad.feedback.intake import take_in
from micad.flows.local import run_here
from micad.runs import exporting
from micad.runs.opening import open_run
from micad.runs.resuming import reopen_run

NOON = datetime(2025, 3, 3, 12)


class Books:
    """A database. `url` is as the settings give it."""

    def __init__(self, url, real):
        self.url, self.engine = url, sa.create_engine(real, poolclass=sa.NullPool)

    def add(self, table, loaded_at):
        types = {"loaded_at": sa.DateTime} if loaded_at is None else None
        table = table.assign(loaded_at=loaded_at)
        table.to_sql("orders", self.engine, index=False, if_exists="append", dtype=types)

    def do(self, statement):
        with self.engine.begin() as connection:
            connection.exec_driver_sql(statement)

    def findings(self):
        return pd.read_sql("select * from micad_findings", self.engine)

    def source(self, query="select * from orders;", more=""):
        return f'source = "{self.url}"\nquery = "{query}"\nwatermark = "loaded_at"\n{more}'


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.server)])
def books(request, project, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_SECONDS", [])
    if request.param == "sqlite":
        return Books("sqlite:///books.db", f"sqlite:///{project.folder}/books.db")
    server, name = request.getfixturevalue("postgres"), f"books{uuid4().hex}"
    admin = sa.make_url(server).set(drivername="postgresql+psycopg")
    with sa.create_engine(
        admin, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT"
    ).connect() as c:
        c.exec_driver_sql(f"create user {name} password 'p@ss/w:rd?'")
        c.exec_driver_sql(f"create database {name} owner {name}")
    monkeypatch.setenv("ERP_PASSWORD", "p@ss/w:rd?")
    url = f"postgresql://{name}:${{ERP_PASSWORD}}@127.0.0.1:{admin.port}/{name}"
    return Books(url, admin.set(username=name, password="p@ss/w:rd?", database=name))


def ids(*tables):
    return sorted(id for table in tables for id in table["order_id"])


def test_each_record_is_taken_once_also_ties_latecomers_and_blanks(project, books, orders):
    project.settings(nightly=books.source())
    books.add(orders(1), NOON)
    books.add(orders(2, 5), datetime(2999, 1, 1))
    assert project.night()[0] == "Completed"
    assert project.night() == ("NoFile", {})
    books.add(orders(3, 5), NOON)
    books.add(orders(4, 5), NOON - timedelta(minutes=50))
    books.add(orders(5, 5), None)
    books.add(orders(6, 5), NOON + timedelta(days=9))
    books.do("update orders set total = 1 where order_id = 'S1-0001'")
    assert project.night()[0] == "Completed"
    assert project.night() == ("NoFile", {})
    assert project.scored() == ids(orders(1), *(orders(seed, 5) for seed in range(2, 7)))
    assert len(project.workspace.runs()) == 2
    stored = [path.read_bytes() for path in project.workspace.root.rglob("*") if path.is_file()]
    assert not any(word in content for content in stored for word in (b"w:rd", b"w%3Ard"))


def test_the_watermark_moves_only_with_a_complete_run(project, books, orders):
    twins = pd.concat([orders(1, 5)] * 2)
    books.add(twins, 7)
    project.settings(nightly=books.source("select order_id, count, loaded_at from orders"))
    assert list(project.night()[1].values()) == ["refused"]
    assert not (project.workspace.root / "history/watermark.json").exists()
    project.settings(nightly=books.source(more="overlap = 3"))
    books.add(orders(2, 15), 20)
    assert project.night()[0] == "Completed"
    books.add(orders(3, 5), 17)
    books.add(orders(4, 5), 16)  # later than the overlap allows
    project.night()
    first = project.workspace.runs()[0]
    run_here(reopen_run(first, "rank"))
    assert project.night() == ("NoFile", {})
    assert project.scored() == ids(twins, orders(2, 15), orders(3, 5))


def test_findings_are_written_once_and_verdicts_follow(project, books, orders):
    workspace, config = project.workspace, project.folder / "micad.toml"
    project.settings(f'[publish]\nurl = "{books.url}"')
    books.do("create table micad_findings as select 1 as theirs")
    project.drop("monday.csv", orders(1))
    assert project.night() == ("Failed", {"monday.csv": "failed"})
    assert "not made by micad" in project.outcomes[0].error
    assert books.findings().to_dict("list") == {"theirs": [1]}

    books.do("drop table micad_findings")
    assert project.night()[0] == "Completed"
    (run,) = workspace.runs()
    assert [name for name, each in run.manifest.stages.items() if not each.reused] == ["export"]
    found = pd.read_parquet(run.folder / "findings.parquet")
    assert sorted(books.findings()["record_id"]) == sorted(found["order_id"])
    assert "S1-0003" in set(found["order_id"])

    for verdict in ("anomaly", "normal"):
        (sheet := project.folder / "v.csv").write_text(f"order_id,verdict\nS1-0003,{verdict}\n")
        take_in(project.feed, sheet)
        exporting.export_verdicts(project.feed, given_settings(config).publish, config)
        decided = books.findings().dropna(subset="verdict")
        assert set(zip(decided["record_id"], decided["verdict"], strict=True)) == {
            ("S1-0003", verdict)
        }

    project.drop("monday.csv", orders(1).assign(count=lambda t: t["count"].mask(t.index == 9, 999)))
    project.night()
    assert set(books.findings()["run"]) == {workspace.runs()[-1].name}


def test_an_export_that_fails_midway_changes_nothing(project, books, orders, monkeypatch):
    project.settings(f'[publish]\nurl = "{books.url}"')
    project.drop("monday.csv", orders(1))
    project.night()
    before = books.findings()
    run_here(reopen_run(project.feed.runs()[-1], "export"))
    assert len(before) and books.findings().equals(before)
    monkeypatch.setattr(exporting, "_row", lambda finding, id: {"row": None})
    with pytest.raises(InputError, match="Cannot write micad_findings"):
        run_here(reopen_run(project.feed.runs()[-1], "export"))
    assert books.findings().equals(before)


def test_a_query_is_not_inherited_and_no_rows_are_no_failure(project, orders, run_stages):
    url, workspace = f"sqlite:///{project.folder}/books.db", project.workspace
    Books(url, url).add(orders(0, 100), 1)
    run_stages(workspace.root, "train", url, reading={"query": "select * from orders"})
    none = {"reading": {"query": "select * from orders where total < 0"}}
    assert "no new rows" in run_here(open_run(project.feed, "score", [url], None, none))
    assert workspace.runs() == []
    with pytest.raises(InputError, match="needs a query"):
        run_stages(workspace.root, "score", url)


def test_a_password_in_the_settings_is_not_stored(project, orders):
    url = f"sqlite:///file:{project.folder}/books.db?uri=true&password=hunter2"
    (books := Books(url, url)).add(orders(1), 1)
    project.settings(f'[publish]\nurl = "{url}"', books.source())
    assert project.night()[0] == "Completed"
    files = [path for path in project.workspace.root.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in files)
