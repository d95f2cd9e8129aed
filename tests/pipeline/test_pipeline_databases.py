"""From a database and back into it, on SQLite and on a real PostgreSQL and MariaDB."""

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
from micad.reading import databases
from micad.runs import exporting
from micad.runs.opening import open_run
from micad.runs.resuming import reopen_run
from micad.store import queue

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


SERVERS = {
    "postgresql": (
        "postgres",
        "psycopg",
        "create user {0} password '{1}'; create database {0} owner {0}",
    ),
    "mariadb": (
        "mariadb",
        "pymysql",
        "create database {0}; grant all on {0}.* to {0} identified by '{1}'",
    ),
}


@pytest.fixture(
    params=["sqlite", *(pytest.param(name, marks=pytest.mark.server) for name in SERVERS)]
)
def books(request, project, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_SECONDS", [])
    if request.param == "sqlite":
        return Books("sqlite:///books.db", f"sqlite:///{project.folder}/books.db")
    (fixture, driver, statements), name = SERVERS[request.param], f"books{uuid4().hex}"
    admin = sa.make_url(request.getfixturevalue(fixture)).set(
        drivername=f"{request.param}+{driver}"
    )
    with sa.create_engine(
        admin, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT"
    ).connect() as c:
        for statement in statements.format(name, "p@ss/w:rd?").split(";"):
            c.exec_driver_sql(statement)
    monkeypatch.setenv("ERP_PASSWORD", "p@ss/w:rd?")
    url = f"{request.param}://{name}:${{ERP_PASSWORD}}@127.0.0.1:{admin.port}/{name}"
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


def test_an_updated_row_is_a_new_version_and_its_watermark_is_not_judged(
    project, books, orders, run_stages
):
    project.settings(f'[publish]\nurl = "{books.url}"', books.source())
    past = orders(0, 300).assign(loaded_at=pd.date_range("2025-01-01", periods=300, freq="h"))
    past.to_csv(project.folder / "past.csv", index=False)
    config = project.folder / "micad.toml"
    training = run_stages(project.feed.root, "train", project.folder / "past.csv", config=config)
    assert [column.name for column in training.columns() if column.role == "variable"] == [
        "count",
        "total",
    ]
    books.add(orders(1), NOON)
    project.night()
    assert set(books.findings()["record_id"]) == {"S1-0003"}

    books.do("update orders set loaded_at = '2025-03-05 12:00:00'")
    books.do("update orders set total = total / 1000 where order_id = 'S1-0003'")
    assert project.night()[0] == "Completed"
    assert project.scored() == ids(orders(1), orders(1)[3:4])
    with project.workspace.database() as database:
        cases = queue.case_records(database, "all", ["default"])
    assert [(case["record_id"], case["status"]) for case in cases] == [("S1-0003", "mended")]
    assert books.findings().empty


def test_two_queries_on_one_workspace_hide_no_row_from_each_other(project, books, orders):
    def night(prefix):
        project.settings(
            nightly=books.source(f"select * from orders where order_id like '{prefix}%'")
        )
        return project.night()[0]

    books.add(orders(1), 90_000)
    books.add(orders(2), 10)
    assert [night("S1"), night("S2"), night("S1")] == ["Completed", "Completed", "NoFile"]
    books.add(orders(2, 50)[40:], 11)
    night("S2")
    assert project.scored() == ids(orders(1), orders(2, 50))


@pytest.mark.parametrize(
    "query",
    [
        "select * from orders where order_id not like '%:x%; -- y'; -- all of them",
        "select orders.*, total from orders order by total",
    ],
)
def test_a_query_as_people_write_it_is_narrowed_or_else_sifted(project, books, orders, query):
    project.settings(nightly=books.source(query))
    for night in (1, 2, 3):
        books.add(orders(night), NOON + timedelta(days=9 * night))
        assert project.night()[0] == "Completed"
    assert [run.manifest.rows["read"] for run in project.workspace.runs()] == [40] * 3


@pytest.mark.parametrize(
    "query", ["drop table orders", "delete from orders", "commit; delete from orders"]
)
def test_a_query_can_change_nothing(project, books, orders, query):
    books.add(orders(1), NOON)
    project.settings(nightly=books.source(query))
    assert project.night()[0] == "Failed"
    assert len(pd.read_sql("select * from orders", books.engine)) == 40


def test_a_lock_on_the_published_table_ends_in_a_message(project, books, orders, monkeypatch):
    monkeypatch.setattr(databases, "LOCK_SECONDS", 1)
    project.settings(f'[publish]\nurl = "{books.url}"')
    project.drop("monday.csv", orders(1))
    project.night()
    project.drop("tuesday.csv", orders(2))
    locking = {
        "sqlite": "begin exclusive",
        "postgresql": "lock table micad_findings",
        "mariadb": "lock tables micad_findings write",
    }
    with books.engine.connect() as other:
        other.exec_driver_sql(locking[books.engine.name])
        assert project.night() == ("Failed", {"tuesday.csv": "failed"})
    assert "held a lock too long" in project.outcomes[0].error
    assert project.night()[0] == "Completed"
    assert set(books.findings()["record_id"]) == {"S1-0003", "S2-0003"}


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

    spoilt = orders(1).assign(count=lambda table: table["count"].mask(table.index == 9, 999))
    for table, published in (
        (spoilt, {"S1-0003", "S1-0009"}),
        (pd.concat([orders(1), orders(0, 5)]), {"S1-0003"}),
    ):
        project.drop("monday.csv", table)
        project.night()
        assert set(books.findings()["record_id"]) == published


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
