"""A stage is reused only while that changes nothing."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from micad import synthetic
from micad.config import ModelSettings
from micad.flows.local import run_here
from micad.store.files import read_json
from micad.store.workspace import Workspace

# One line of micad.toml for each setting that a model remembers.
LINES = {
    "id": 'id = "invoice_no"',
    "ignore": 'ignore = ["category"]',
    "label": 'label = "audited"',
    "positive": 'label = "audited"\npositive = "no"',
    "negative": 'label = "audited"\npositive = "yes"\nnegative = "no"',
    "clean_only": 'label = "audited"\nclean_only = true',
    "entity": 'entity = "category"',
    "amount": 'amount = "days"',
    "date": 'date = "due"',
    "reference": 'reference = "payment_id"',
    "document": 'document = "invoice_no"',
    "quantity": 'quantity = "days"',
    "unit_price": "unit_price = false",
    "item": 'item = "category"',
    "currency": "currency = false",
    "account": 'account = "category"',
    "debit": "debit = false",
    "credit": "credit = false",
    "user": 'user = "audited"',
    "entered": "entered = false",
    "entity_name": 'entity_name = "vendor"',
    "weights": "weights = {amount = 3}",
    "rename": 'rename = {days = "terms"}',
    "columns": "columns = {amount = {max = 5000}}",
    "reading": "reading = {max_rejected_share = 0.9}",
    "peer_groups": "peer_groups = {count = 2}",
    "tables": 'tables = {vendors = {source = "vendors.csv"}}',
    "method": 'method = "classic"',
    "materiality": "materiality = 3000",
    "base_currency": 'base_currency = "EUR"',
    "rates": 'rates = "rates.csv"',
    "false_alarm_rate": "false_alarm_rate = 0.1",
    "rules": 'rules = [{name = "small", holds = "amount < 3000"}]',
    "detectors": "detectors = {boxplot = {weight = 1}}",
    "approval_limits": "approval_limits = [1000]",
    "exceptions": 'exceptions = [{when = "amount > 1000", why = "large"}]',
    "review_budget": "review_budget = 3",
    "metrics": 'label = "audited"\nmetrics = {caught = 50}',
    "learning": 'learning = {imbalance = "oversample"}',
}
# A batch is read in its model's columns, so these would be refused, on a fresh run too.
NOT_FOR_A_BATCH = {"rename"}


@pytest.fixture(scope="module")
def books(tmp_path_factory, run_stages):
    folder, table = tmp_path_factory.mktemp("reuse"), synthetic.ledger(800, 0, 0.03)[0]
    table = table[["payment_id", "vendor", "category", "invoice_no", "paid_on", "amount"]].assign(
        days=table.index % 5 * 15,
        due=pd.to_datetime(table["paid_on"]) + pd.Timedelta(days=30),
        audited=["yes" if row % 20 == 0 else "no" for row in table.index],
    )
    table[:400].to_csv(folder / "history.csv", index=False)
    table[400:].to_csv(folder / "batch.csv", index=False)
    run_stages(folder / "out", "train", folder / "history.csv", label="audited")
    return folder


def toml_of(names):
    by_key = {line.split()[0]: line for name in sorted(names) for line in LINES[name].splitlines()}
    return "\n".join(by_key.values())


def results_of(run):
    tables = {path.name: pd.read_parquet(path) for path in run.folder.glob("*.parquet")}
    with run.feed.workspace.database() as database:
        cases = database.rows(
            "select cases.kind, status, cases.stake, row from cases join records on case_id ="
            " cases.id join sightings on record = records.id order by row, cases.kind"
        )
    return {name: table.to_json() for name, table in tables.items()} | {
        "metrics": json.dumps(read_json(run.folder / "metrics.json")),
        "queue": [case.model_dump() for case in run.summary().queue],
        "cases": [tuple(case) for case in cases],
    }


def test_every_setting_has_a_line():
    assert LINES.keys() == ModelSettings.model_fields.keys()


some_settings = st.sets(st.sampled_from(sorted(LINES)), max_size=3)


@settings(
    max_examples=int(os.environ.get("MICAD_EXAMPLES", 8)),
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(kind=st.sampled_from(["run", "score"]), before=some_settings, after=some_settings)
@example(kind="run", before={"materiality"}, after=set())
@example(kind="run", before=set(), after={"rules", "tables"})
@example(kind="run", before={"exceptions"}, after={"review_budget"})
@example(kind="score", before={"approval_limits"}, after={"materiality"})
def test_a_resume_after_any_change_of_settings_equals_a_fresh_run(
    books, run_stages, kind, before, after
):
    if kind == "score":
        before, after = before - NOT_FOR_A_BATCH, after - NOT_FOR_A_BATCH
    with tempfile.TemporaryDirectory() as scratch:
        config, table = Path(scratch, "micad.toml"), books / "batch.csv"
        resumed, fresh = (shutil.copytree(books / "out", f"{scratch}/{name}") for name in "ab")
        Path(scratch, "rates.csv").write_text("currency,rate\nUSD,0.9\n")
        vendors = synthetic.vendor_master(800)
        vendors.to_csv(Path(scratch, "vendors.csv"), index=False)
        config.write_text(toml_of(before))
        run = run_stages(resumed, kind, table, config=config)
        config.write_text(toml_of(after))
        run_here(run)
        assert results_of(run) == results_of(run_stages(fresh, kind, table, config=config))


@pytest.mark.parametrize(
    ("setting", "first_redone"),
    [
        ("ignore", "ingest"),
        ("materiality", "fit"),
        ("exceptions", "micad"),
        ("review_budget", "rank"),
    ],
)
def test_a_setting_redoes_the_first_stage_that_reads_it_and_no_earlier_one(
    books, tmp_path, run_stages, setting, first_redone
):
    (config := tmp_path / "micad.toml").write_text("")
    run = run_stages(tmp_path / "out", "run", books / "batch.csv", config=config)
    assert list(run.manifest.stages) == run.manifest.stage_names
    config.write_text(f"{LINES[setting]}\n[compute]\nchunk_rows = 150")
    run_here(run)
    redone = [name for name, stage in run.manifest.stages.items() if not stage.reused]
    assert redone == run.manifest.stage_names[run.manifest.stage_names.index(first_redone) :]


def test_a_changed_master_list_or_output_is_redone_and_a_moved_project_is_not(
    books, tmp_path, run_stages
):
    project = tmp_path / "project"
    project.mkdir()
    vendors = pd.read_csv(books / "batch.csv")[["vendor"]].drop_duplicates()
    vendors.to_csv(project / "vendors.csv", index=False)
    config = project / "micad.toml"
    config.write_text("[columns.vendor]\nlisted_in = {source = 'vendors.csv', column = 'vendor'}")
    run = run_stages(project / "out", "run", books / "batch.csv", config=config)

    def redone():
        run_here(run)
        return [name for name, stage in run.manifest.stages.items() if not stage.reused]

    vendors[1:].to_csv(project / "vendors.csv", index=False)
    assert redone()[0] == "fit"
    assert "rule" in set(pd.read_parquet(run.folder / "findings.parquet")["check"])
    (run.folder / "cells.parquet").unlink()
    assert redone() == ["rank", "report"]
    config.write_text("")
    redone()
    (run,) = Workspace(project.rename(tmp_path / "moved") / "out").runs()
    assert redone() == []
