"""Records against their related tables: keys, masters and sums."""

import sqlite3

import numpy as np
import pandas as pd
import pytest

from micad import Detector, synthetic
from micad.config import InputError


@pytest.fixture
def payments():
    return synthetic.ledger(900, 0, 0)[0]


@pytest.fixture
def vendors():
    return synthetic.vendor_master(900).assign(status="active")


def judged(records, settings=(), **tables):
    tables = {name: {"source": table} for name, table in tables.items()}
    return Detector(settings={"tables": tables, **dict(settings)}).fit_score(records)


def related_rows(result, words=""):
    findings = result.findings.query("check == 'related'")
    return set(findings["row"][findings["message"].str.contains(words, regex=False)])


def rows_of(payments, *names):
    return set(payments.index[payments["vendor"].isin(names)])


def orders_and_invoices():
    """Each order is billed in two halves, one in each half of the invoices."""
    random = np.random.default_rng(0)
    halves = random.lognormal(6, 1, 400).round(2)
    orders = pd.DataFrame({"po_number": [f"PO{n}" for n in range(5000, 5400)], "total": 2 * halves})
    invoices = pd.DataFrame(
        {
            "id": [f"I{n}" for n in range(800)],
            "po_number": np.tile(orders["po_number"], 2),
            "amount": np.tile(halves, 2),
        }
    )
    return orders, invoices


def test_sound_tables_give_no_finding_and_a_note_on_their_match(payments, vendors):
    vendors["name"] = vendors["vendor"].mask(vendors.index == 2)
    result = judged(payments, vendors=vendors)
    assert not related_rows(result)
    assert any("900 of 900 records match" in note for note in result.notes)


def test_what_a_master_says_against_a_payment(payments, vendors):
    names = payments["vendor"].value_counts().index[-7:].tolist()
    vendors = vendors.set_index("vendor")
    vendors.loc[names[0], "status"] = "Inactive"
    vendors.loc[names[1], "bank_account"] = vendors.loc[names[2], "bank_account"]
    payments["bank_account"] = payments["vendor"].map(vendors["bank_account"])
    staff = pd.DataFrame(
        {
            "employee": ["E1", "E2", "E3"],
            "bank_account": ["90817263", vendors.loc[names[3], "bank_account"], "19283746"],
        }
    )
    twin = {"vendor": [f"{names[4].upper()}, Ltd."], "bank_account": "55667788", "status": "active"}
    vendors = pd.concat([vendors.drop(names[5]).reset_index(), pd.DataFrame(twin)])
    diverted = payments.index[~payments["vendor"].isin(names)][300]
    payments.loc[diverted, "bank_account"] = "12121299"

    result = judged(payments, vendors=vendors, staff=staff)
    assert related_rows(result, "blocked or inactive") == rows_of(payments, names[0])
    assert related_rows(result, "E2 in staff") == rows_of(payments, names[3])
    assert related_rows(result, ", Ltd.") == rows_of(payments, names[4])
    assert related_rows(result, "is not in vendors") == rows_of(payments, names[5])
    assert related_rows(result) == rows_of(payments, *names[:6]) | {diverted}
    assert len(result.cases.query("level != 'unusual'")) <= 8  # one for each party


def test_a_warning_in_a_partys_own_name_needs_no_master(payments):
    name = payments["vendor"].value_counts().index[-1]
    payments["vendor"] = payments["vendor"].replace(name, f"{name} **DO NOT USE**")
    assert related_rows(judged(payments)) == rows_of(payments, f"{name} **DO NOT USE**")


def test_a_rule_can_name_a_tables_column(payments, vendors):
    vendors["country"] = ["FR"] + ["GB"] * (len(vendors) - 1)
    rules = {"rules": [{"name": "at home", "holds": "vendors.country = 'GB'"}]}
    broken = judged(payments, rules, vendors=vendors).findings.query("check == 'rule'")
    assert set(broken["row"]) == rows_of(payments, vendors["vendor"][0])


def test_a_join_that_would_multiply_records_is_refused(payments, vendors):
    twice = pd.concat([vendors, vendors.assign(bank_account="11223344")])
    with pytest.raises(InputError, match="vendors"):
        judged(payments, vendors=twice)


def test_a_header_that_differs_from_its_lines():
    orders, lines = orders_and_invoices()
    orders.loc[7, "total"] += 100
    orders.loc[9, "total"] -= 10
    assert related_rows(judged(orders, lines=lines.drop(columns="id"))) == {7, 9}


def test_more_billed_than_ordered_over_nights_with_orders_in_a_database(tmp_path, run_stages):
    orders, invoices = orders_and_invoices()
    with sqlite3.connect(tmp_path / "erp.db") as database:
        orders.to_sql("orders", database, index=False)
    source = {
        "source": f"sqlite:///{tmp_path}/erp.db",
        "reading": {"query": "select * from orders"},
    }
    third = invoices[-1:].assign(id="I900", amount=invoices["amount"].iloc[-1] / 2)
    nights = [invoices[:700], invoices[700:], third]
    for number, night in enumerate(nights):
        night.to_csv(tmp_path / f"{number}.csv", index=False)
        kind, file = "score" if number else "train", tmp_path / f"{number}.csv"
        run = run_stages(tmp_path / "out", kind, file, id="id", tables={"orders": source})
        if number:
            found = pd.read_parquet(run.folder / "findings.parquet").query("check == 'related'")
            assert found["at_stake"].tolist() == pytest.approx([*third["amount"]] * (number - 1))
    (use,) = run.summary().tables
    assert (use.records, use.matched, len(use.version)) == (400, 1, 64)


def test_a_night_reads_the_master_as_it_is_then(payments, vendors, tmp_path, run_stages):
    (tmp_path / "micad.toml").write_text('[tables.vendors]\nsource = "vendors.csv"')
    vendors.to_csv(tmp_path / "vendors.csv", index=False)
    payments[:600].to_csv(tmp_path / "past.csv", index=False)
    payments[600:].to_csv(tmp_path / "night.csv", index=False)
    payments[:0].to_csv(tmp_path / "empty.csv", index=False)
    where = {"config": tmp_path / "micad.toml"}
    run_stages(tmp_path / "out", "train", tmp_path / "past.csv", **where)
    name = payments["vendor"][600]
    vendors.loc[vendors["vendor"] == name, "status"] = "blocked"
    vendors.to_csv(tmp_path / "vendors.csv", index=False)
    run = run_stages(tmp_path / "out", "score", tmp_path / "night.csv", **where)
    found = pd.read_parquet(run.folder / "findings.parquet").query("check == 'related'")
    assert set(found["row"] + 600) == rows_of(payments[600:], name)
    assert "vendors.status" in (run.folder / "report.html").read_text()
    assert run_stages(tmp_path / "out", "retrain", **where).state == "completed"


@pytest.mark.server
def test_dask_gives_the_same_findings(payments, vendors, tmp_path, run_stages):
    vendors.loc[3, "status"] = "blocked"
    vendors.to_csv(tmp_path / "vendors.csv", index=False)
    payments.to_csv(tmp_path / "payments.csv", index=False)
    tables, found = {"vendors": {"source": str(tmp_path / "vendors.csv")}}, []
    for name, compute in {"here": {}, "dask": {"dask": "local", "chunk_rows": 400}}.items():
        file = tmp_path / "payments.csv"
        run = run_stages(tmp_path / name, "run", file, tables=tables, compute=compute)
        found.append(pd.read_parquet(run.folder / "findings.parquet").drop(columns="related"))
    assert "related" in set(found[0]["check"])
    pd.testing.assert_frame_equal(*found)
