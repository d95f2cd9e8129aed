"""Write the synthetic projects that hold every kind of thing that format 2 stores.

    python tests/stored/capture_format_2.py inbox tests/stored/format-2-inbox.zip
    python tests/stored/capture_format_2.py database tests/stored/format-2-database.zip
    python tests/stored/capture_format_2.py rolling tests/stored/format-2-rolling.zip

Run it with the release that made format 2, and with no other. Every change is made by a
documented command or through the review app. Each zip has an `expected.json` with what that
release showed, read through the functions behind its pages.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import openpyxl
import pandas as pd

from micad.store import decisions, exceptions, users
from micad.store.corrections import accepted
from micad.store.database import DATABASE, transaction
from micad.store.layout import Workspace
from micad.store.model_info import read_info
from micad.synthetic import claims, ledger

PASSWORD = "correct horse battery"
OUT = Path("out")
CLAIM_COLUMNS = ["claim_id", "provider", "treatment", "claimed_on", "bill", "medicines", "fee"]
INBOX_SETTINGS = """\
[nightly]
settle_seconds = 0
"""
DATABASE_SETTINGS = """\
entity = "provider"
ignore = ["loaded"]

[nightly]
source = "sqlite:///source.db"
query = "select * from claims where loaded > 400"
watermark = "loaded"
overlap = 10

[publish]
url = "sqlite:///findings.db"
table = "micad_findings"
"""
ROLLING_SETTINGS = """\
[columns.amount]
max = 100_000_000

[nightly]
settle_seconds = 0

[publish]
url = "sqlite:///findings.db"
"""


def command(*arguments: str) -> list[str]:
    """Return the command line that runs micad on the project's workspace."""
    return [sys.executable, "-m", "micad", *arguments, "--out", str(OUT)]


def micad(*arguments: str, fails: bool = False, typed: str | None = None) -> None:
    """Run a command, and stop the capture unless it succeeds or `fails` as intended."""
    status = subprocess.run(command(*arguments), input=typed, text=True).returncode
    assert (status != 0) == fails, f"micad {arguments} exited with {status}"


def query(sql: str, *values: object) -> list[sqlite3.Row]:
    """Return the rows of a query on the workspace's database."""
    with transaction(OUT) as database:
        return database.rows(sql, *values)


def case_of(record_name: str) -> sqlite3.Row:
    """Return the newest case that holds the record with this id."""
    return query(
        "select cases.* from cases join records on case_id = cases.id"
        " where name = ? and counts order by cases.id desc",
        record_name,
    )[0]


class Reviewer:
    """A user who is logged in to the review app, and sends its forms."""

    def __init__(self, address: str, name: str) -> None:
        self.client = httpx.Client(base_url=address, follow_redirects=True, trust_env=False)
        page = self.client.post("/login", data={"name": name, "password": PASSWORD})
        self.token = re.findall(r'name="token" value="(\w+)"', page.text)[0]

    def send(self, path: str, **form: object) -> None:
        """Post a form, and stop the capture if the app refuses it."""
        self.client.post(path, data={"token": self.token, **form}).raise_for_status()

    def act(self, case: sqlite3.Row, action: str, record: int | None = None, **form: str) -> None:
        """Press a button on a case's page, or on the page of one `record` of its group."""
        (current,) = query("select status from cases where id = ?", case["id"])
        path = f"/cases/{case['id']}" + (f"?record={record}" if record else "")
        self.send(path, action=action, status=current["status"], **form)


@contextmanager
def review_app() -> Iterator[str]:
    """Serve the app on loopback, and yield its address."""
    arguments = command("open", "--no-browser", "--port", "0")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.findall(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()


def write_verdicts(path: str, rows: list[dict[str, str]]) -> None:
    """Write a file of verdicts for `micad review`."""
    pd.DataFrame(rows).to_csv(path, index=False)


def overpay(night: pd.DataFrame, vendor: str) -> str:
    """Multiply one of a vendor's payments of a night by 100, and return its id."""
    (row,) = night.query("vendor == @vendor and amount > 0").sample(random_state=0).index
    night.loc[row, "amount"] = round(night.loc[row, "amount"] * 100, 2)
    return night.loc[row, "payment_id"]


def capture_inbox() -> dict[str, object]:
    """Make a ledger's project that is fed from an inbox. Return the ids of what was planted."""
    table = ledger(1500, seed=1, fault_share=0)[0]
    # A stand-in that runs through a column makes a group that flags no record.
    table["days_late"] = np.random.default_rng(0).integers(0, 40, len(table))
    table.loc[3::7, "days_late"] = -1
    history = table[:900]
    monday, tuesday, wednesday, thursday = (
        table[start : start + 150].copy() for start in range(900, 1500, 150)
    )
    vendors = table.query("category != 'estates'")["vendor"].value_counts().index

    planted = {}
    for purpose, vendor in zip(
        ["confirmed", "dismissed", "corrected", "followed up", "undone", "decided later"],
        vendors[1:],
        strict=False,
    ):
        planted[purpose] = overpay(monday, vendor)
    for purpose, vendor in zip(
        ["excepted", "exception revoked", "decided in a file", "edited in the sheet"],
        vendors[1:],
        strict=False,
    ):
        planted[purpose] = overpay(tuesday, vendor)
    diverted = tuesday.query("vendor == @vendors[0] and amount > 0").index[:7]
    tuesday.loc[diverted, "bank_account"] = "00112233"
    planted["group"] = tuesday.loc[diverted, "payment_id"].tolist()
    original = monday[(monday["vendor"] == vendors[0]) & (monday["amount"] > 0)].iloc[-1]
    copied = ["vendor", "category", "bank_account", "invoice_no", "amount", "days_late"]
    tuesday.loc[tuesday.index[-1], copied] = original[copied]
    planted["duplicate"] = [original["payment_id"], tuesday["payment_id"].iloc[-1]]
    planted["kept by the mended file"] = overpay(wednesday, vendors[1])
    miscoded = wednesday.query("vendor == @vendors[0]").index[0]
    wednesday.loc[miscoded, "category"] = "estates"
    planted["expected value accepted"] = wednesday.loc[miscoded, "payment_id"]
    mended = wednesday.copy()
    planted["mended"] = overpay(wednesday, vendors[2])
    planted["mended, never decided"] = overpay(wednesday, vendors[3])
    thursday["amount"] = (thursday["amount"] * 100).round(2)

    Path("micad.toml").write_text(INBOX_SETTINGS)
    Path("inbox").mkdir()
    history.to_csv("history.csv", index=False)
    micad("train", "history.csv")
    for name in ("ann", "ben"):
        micad("users", "add", name, typed=PASSWORD + "\n")
    for name, night in {"monday": monday, "tuesday": tuesday, "wednesday": wednesday}.items():
        night.to_csv(f"inbox/{name}.csv", index=False)
    micad("nightly")

    with review_app() as address:
        review_first_nights(Reviewer(address, "ann"), Reviewer(address, "ben"), planted, vendors)
    planted["sample, decided in a file"] = review_in_a_file(planted["decided in a file"])

    mended.to_csv("inbox/wednesday.csv", index=False)
    thursday.to_csv("inbox/thursday.csv", index=False)
    thursday.drop(columns=["amount", "vendor"])[:40].to_csv("inbox/friday.csv", index=False)
    micad("nightly", fails=True)

    # Without one column, Monday's records have other keys.
    micad("run", "inbox/monday.csv", "--ignore", "category")
    later = [{"payment_id": planted["decided later"], "verdict": "anomaly"}]
    write_verdicts("verdicts-later.csv", later)
    micad("review", "verdicts-later.csv", "--run", Workspace(OUT).runs()[-1].name)

    planted["sheet"] = edit_sheet("tuesday", planted["edited in the sheet"])
    return planted


def capture_rolling() -> dict[str, object]:
    """Make a published project whose second extract supersedes the first, and mends a rejection."""
    table = ledger(600, seed=2, fault_share=0)[0]
    first, second = table[400:600].copy(), table[450:600]
    first.loc[560, "amount"], first.loc[410, "amount"] = 1e9, 9e7
    planted = {"rejected": first.at[560, "payment_id"], "left behind": first.at[410, "payment_id"]}

    Path("micad.toml").write_text(ROLLING_SETTINGS)
    Path("inbox").mkdir()
    table[:400].to_csv("history.csv", index=False)
    micad("train", "history.csv")
    for extract in (first, second):
        extract.to_csv("inbox/export.csv", index=False)
        micad("nightly")
    return planted


def review_first_nights(ann: Reviewer, ben: Reviewer, planted: dict, vendors: pd.Index) -> None:
    """Do each thing that the app offers, on the planted cases."""
    ann.act(case_of(planted["confirmed"]), "anomaly")
    ann.act(case_of(planted["confirmed"]), "comment", text="The vendor will send a credit note.")
    ben.act(case_of(planted["dismissed"]), "normal")
    ann.act(case_of(planted["corrected"]), "correct", variable="amount", value="123.45")
    ann.act(case_of(planted["followed up"]), "assign", assignee="ben")
    ben.act(case_of(planted["followed up"]), "follow")
    ben.act(case_of(planted["undone"]), "correct", variable="amount", value="1")
    ben.send("/undo")
    ann.act(case_of(planted["duplicate"][1]), "anomaly")
    ann.act(case_of(planted["mended"]), "anomaly")
    ann.act(case_of(planted["expected value accepted"]), "accept")
    ben.act(case_of(planted["kept by the mended file"]), "anomaly")

    group = case_of(planted["group"][0])
    first, second = query("select id from records where case_id = ? limit 2", group["id"])
    ann.act(group, "correct", record=first["id"], variable="bank_account", value="12345678")
    ann.act(group, "normal", record=second["id"])

    (quiet,) = query("select * from cases where score = 0 and kind != 'sample' limit 1")
    (cell,) = query("select id from records where case_id = ? limit 1", quiet["id"])
    ben.act(quiet, "correct", record=cell["id"], variable="days_late", value="7")

    samples = query("select * from cases where kind = 'sample' order by id limit 2")
    ben.act(samples[0], "normal")
    ben.act(samples[1], "anomaly")

    # The payments of vendors[1] and vendors[2] on other nights are decided, and stay so.
    for purpose, vendor in {"excepted": vendors[1], "exception revoked": vendors[2]}.items():
        kind = {"check": "value", "variable": "amount", "column": "vendor", "value": vendor}
        case = case_of(planted[purpose])["id"]
        ann.send("/exceptions", kind=json.dumps(kind), note="A new contract", case=case)
    ben.send("/exceptions/2/revoke")


def review_in_a_file(flagged_id: str) -> list[str]:
    """Take in a file with verdicts on a flagged record and two sampled ones. Return the two."""
    sampled = query(
        "select name from records join cases on cases.id = case_id"
        " where cases.kind = 'sample' and verdict is null order by records.id limit 2"
    )
    sampled_ids = [record["name"] for record in sampled]
    correction = {"correct column": "amount", "correct value": "67.8", "comment": "Two zeros."}
    verdicts = [
        {"payment_id": flagged_id, "verdict": "anomaly", **correction},
        {"payment_id": sampled_ids[0], "verdict": "normal"},
        {"payment_id": sampled_ids[1], "verdict": "anomaly"},
    ]
    write_verdicts("verdicts.csv", verdicts)
    micad("review", "verdicts.csv")
    return sampled_ids


def edit_sheet(night: str, record_id: str) -> str:
    """Write `anomaly` beside a record in a night's review.xlsx, and return the sheet's path."""
    (path,) = OUT.glob(f"runs/*{night}/review.xlsx")
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].iter_rows()
    verdict_column = [cell.value for cell in header].index("verdict")
    (row,) = (row for row in rows if record_id in [cell.value for cell in row])
    row[verdict_column].value = "anomaly"
    book.save(path)
    return str(path)


def capture_database() -> dict[str, object]:
    """Make a project of claims that is fed from SQLite. Return the ids of what was planted."""
    table = claims(850, seed=2, fault_share=0.03)[0][CLAIM_COLUMNS]
    table["provider"] = [f"P{row % 8}" for row in table.index]
    table["claimed_on"] = table["claimed_on"].astype("str")
    table["loaded"] = table.index + 1

    def load(first: int, last: int) -> None:
        with closing(sqlite3.connect("source.db")) as source:
            rows = table[table["loaded"].between(first, last)]
            rows.to_sql("claims", source, if_exists="append", index=False)

    Path("micad.toml").write_text(DATABASE_SETTINGS)
    load(1, 550)
    micad("train", "sqlite:///source.db", "--query", "select * from claims where loaded <= 400")
    micad("nightly")

    first_night = table[table["loaded"].between(401, 550)]
    verdicts = np.where(first_night["provider"] == "P3", "anomaly", "normal")
    first_night[["claim_id"]].assign(verdict=verdicts).to_csv("verdicts.csv", index=False)
    micad("review", "verdicts.csv")
    micad("learn")
    load(551, 700)
    micad("nightly")
    load(701, 850)

    # The folder that this run publishes to is missing, so its last stage fails.
    extra = claims(120, seed=3, fault_share=0.05)[0][CLAIM_COLUMNS]
    extra["claim_id"] = "X" + extra["claim_id"]
    extra["provider"] = [f"P{row % 8}" for row in extra.index]
    extra.assign(loaded=0).to_csv("extra.csv", index=False)
    unwritable = DATABASE_SETTINGS.replace("findings.db", "missing/findings.db")
    Path("micad.toml").write_text(unwritable)
    micad("score", "extra.csv", fails=True)
    Path("micad.toml").write_text(DATABASE_SETTINGS)
    return {"waiting in the source": table["claim_id"][700:].tolist()}


def describe_case(database: sqlite3.Connection, case: sqlite3.Row) -> dict[str, object]:
    """Return what a case's page shows. A case of size 0 is in no list, and has no page."""
    records = []
    for record in database.rows("select * from records where case_id = ? order by id", case["id"]):
        keys = database.column("select key from aliases where record = ?", record["id"])
        runs = database.column("select run from sightings where record = ?", record["id"])
        records.append(
            {
                "name": record["name"],
                "verdict": record["verdict"],
                "shown": bool(record["counts"]),
                "corrections": decisions.corrections_of(database, record["id"]),
                "keys": sorted(keys),
                "runs": sorted(runs),
            }
        )
    case_keys = [key for record in records for key in record["keys"]]
    timeline = [
        {field: event[field] for field in ("user", "action", "text")}
        for event in decisions.timeline(database, case_keys, [case["id"]])
    ]
    fields = ["id", "kind", "status", "size", "stake", "score", "headline", "assignee", "exception"]
    return {**{field: case[field] for field in fields}, "records": records, "timeline": timeline}


def describe_workspace() -> dict[str, object]:
    """Return the cases, decisions, batches, runs and models that the workspace shows."""
    workspace = Workspace(OUT)
    with transaction(workspace.root) as database:
        cases = database.rows(
            "select cases.*, text as headline from cases join headlines on case_id = id order by id"
        )
        content = {
            "cases": [describe_case(database, case) for case in cases],
            "exceptions": [dict(exception) for exception in exceptions.listed(database)],
            "users": users.names(database),
        }
    ranked = [run for run in workspace.runs() if (run.work / "keys.parquet").exists()]
    content["corrections"] = {
        run.name: accepted(workspace, run).to_dict("records") for run in ranked
    }
    content["batches"] = json.loads((OUT / "history/batches.json").read_text())["batches"]
    content["runs"] = [
        {
            "name": run.name,
            "kind": run.manifest.kind,
            "state": run.state,
            "model": run.manifest.model_version,
            "rows": run.manifest.rows,
            "incidents": run.manifest.incidents,
            "stages": {name: stage.state for name, stage in run.manifest.stages.items()},
        }
        for run in workspace.runs(trainings=True)
    ]
    content["models"] = {
        version: read_info(workspace.model_folder(version)).origin
        for version in workspace.versions()
    }
    content["current_model"] = workspace.current()
    watermark = OUT / "history/watermark.json"
    content["watermark"] = json.loads(watermark.read_text()) if watermark.exists() else None
    return content


def main(project: str, target: Path) -> None:
    """Capture the project `inbox`, `database` or `rolling` in the zip file `target`."""
    os.environ.update(LOGNAME="reviewer", USER="reviewer")
    capture = {"inbox": capture_inbox, "database": capture_database, "rolling": capture_rolling}[
        project
    ]
    with TemporaryDirectory(prefix="project-") as scratch, chdir(scratch):
        planted = capture()
        expected = {"planted": planted, **describe_workspace()}
        Path("expected.json").write_text(json.dumps(expected, indent=1))
        with closing(sqlite3.connect(OUT / DATABASE)) as database:
            database.execute("pragma wal_checkpoint(truncate)")
        shutil.rmtree(OUT / "prefect", ignore_errors=True)
        shutil.make_archive(str(target.with_suffix("")), "zip", scratch)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).absolute())
