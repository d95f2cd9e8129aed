"""The user's rules, lists and exceptions, and the corrected file, in Python and from commands."""

import json
import tomllib

import numpy as np
import openpyxl
import pandas as pd
import pytest

from micad import Detector
from micad.checks.conditions import holds
from micad.config import InputError
from micad.correcting import changes_file, write_corrected
from micad.store.corrections import accepted_corrections

RULE = {"name": "small orders only", "holds": "units < 39"}


@pytest.fixture(scope="module")
def fitted(orders):
    return Detector(id="order_id").fit(orders(300))


def under(fitted, table, **settings):
    return fitted.set_params(settings=settings).score(table)


def test_a_broken_rule_is_a_case_and_an_exception_needs_no_refit(fitted, orders):
    table = orders(300, seed=1)
    broken = table.index[table["units"] >= 39]
    result = under(fitted, table, rules=[RULE])
    assert list(result.findings["row"][result.findings["check"] == "rule"]) == list(broken) != []
    fine = {"when": "depot = 'west'", "why": "bulk depot", "check": "rule"}
    flagged = under(fitted, table, rules=[RULE], exceptions=[fine]).rows["flagged"]
    assert list(flagged[broken]) == list(table["depot"][broken] != "west")
    expired = [fine | {"until": "2020-01-01"}]
    assert under(fitted, table, rules=[RULE], exceptions=expired).rows["flagged"][broken].all()


@pytest.mark.parametrize(
    "holds",
    [
        "unitz < 3",
        "units <",
        "units + 1",
        "units > 'many'",
        "units > avg(units)",
        "units > avg(units) over ()",
        "true; drop table records",
        "(select count(*) from read_csv('{file}')) > 0",
        "(select length(content) from read_text('{file}')) > 0",
    ],
)
def test_a_wrong_rule_is_refused_by_its_name(fitted, orders, tmp_path, holds):
    (tmp_path / "own.csv").write_text("a\n1\n")
    rule = {"name": "my rule", "holds": holds.format(file=tmp_path / "own.csv")}
    with pytest.raises(InputError, match="my rule"):
        under(fitted, orders(40), rules=[rule])


def test_a_value_that_is_not_in_its_list(fitted, orders, tmp_path):
    table = orders(60, seed=1)
    pd.DataFrame({"Name": table["supplier"].str.upper()}).to_csv(tmp_path / "list.csv", index=False)
    table.loc[3, "supplier"] = "Zurich Municipal"
    listed = {"listed_in": {"source": str(tmp_path / "list.csv"), "column": "name"}}
    found = under(fitted, table, columns={"supplier": listed}).findings
    assert list(found["row"][found["check"] == "rule"]) == [3]


def test_a_run_counts_what_was_held_back_and_a_rejected_row_is_a_case(orders, run_stages, tmp_path):
    table = orders(300)
    table.loc[4, ["price", "total"]] = 9e6, 9e6 * table["units"][4]
    table.to_csv(tmp_path / "orders.csv", index=False)
    fine = {"when": "units = 39", "why": "full pallets"}
    options = {"rules": [RULE], "exceptions": [fine], "columns": {"total": {"max": 1e6}}}
    run = run_stages(tmp_path / "out", "run", tmp_path / "orders.csv", id="order_id", **options)
    metrics = json.loads((run.folder / "metrics.json").read_text())
    assert metrics["held_back"]["full pallets"] >= (table["units"] == 39).sum() > 0
    assert 4 in set(pd.read_parquet(run.work / "cases.parquet")["row"])


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "xlsx": lambda table, path: table.to_excel(
        path, index=False, engine_kwargs={"options": {"strings_to_formulas": False}}
    ),
    "parquet": lambda table, path: table.to_parquet(path, index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}
READERS = {
    "csv": lambda path: pd.read_csv(path, sep=";", decimal=",", dtype={"phone": str}),
    "xlsx": lambda path: pd.read_excel(path, engine="calamine", dtype={"phone": str}),
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype={"phone": str}),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_the_corrected_file_has_its_sources_form(orders, run_stages, tmp_path, kind):
    clean = orders(300).replace("Capita", "=Capita()")
    dirty, source, to = clean.copy(), tmp_path / f"orders.{kind}", tmp_path / f"mended.{kind}"
    row = dirty.index[dirty["supplier"] == "Eversheds"][0]
    dirty.loc[row, "supplier"] = "Eversehds"
    dirty.loc[5, "total"] *= 100
    WRITERS[kind](dirty, source)
    before = source.read_bytes()
    run = run_stages(tmp_path / "out", "run", source, id="order_id")
    write_corrected(run, to, accepted_corrections(run), auto=True)
    pd.testing.assert_frame_equal(READERS[kind](to), clean)
    assert sorted(pd.read_csv(changes_file(to))["row"]) == sorted([row, 5])
    assert source.read_bytes() == before
    with pytest.raises(InputError, match="there already"):
        write_corrected(run, source, accepted_corrections(run), auto=True)
    if kind == "xlsx":
        assert "f" not in {c.data_type for r in openpyxl.load_workbook(to).active for c in r}


def test_init_offers_the_rules_that_it_found_and_they_hold(orders, micad, fitted, tmp_path):
    table = orders(300)
    table["ordered_on"] = pd.date_range("2026-01-01", periods=300, freq="5h").normalize()
    table["paid_on"] = table["ordered_on"] + pd.to_timedelta(table["units"], "D")
    table.rename(columns={"paid_on": "paid on"}).to_csv(tmp_path / "orders.csv", index=False)
    micad("init", "orders.csv", cwd=tmp_path)
    text = (tmp_path / "micad.toml").read_text()
    assert "rules" not in tomllib.loads(text)
    offered = [line[2:] for line in text.splitlines() if line.startswith(("# [[rules", "# holds"))]
    rules = [{"name": "offered", **each} for each in tomllib.loads("\n".join(offered))["rules"]]
    assert '# name = "paid on is not before ordered_on"' in text
    assert '# name = "total = units x price"' in text
    table = pd.read_csv(tmp_path / "orders.csv", dtype={"phone": str})
    table.loc[9, "total"] += 5
    found = Detector(settings={"rules": rules}).fit_score(table).findings
    assert set(found["row"][found["check"] == "rule"]) == {9}


@pytest.mark.parametrize(
    "rule",
    [
        "total = net + tax",
        "total - net - tax = 0",
        "tax = round(net * 0.19, 2)",
        "tax = round(net * 19 / 100, 2)",
        "net = line / units",
    ],
)
def test_a_rule_computes_in_decimals(rule):
    cents = np.random.default_rng(0).integers(1, 10**9, 2000) * 10
    tax = (cents * 19 + 50) // 100
    table = pd.DataFrame({"net": cents, "tax": tax, "total": cents + tax, "line": 7 * cents}) / 100
    table["units"] = 7.0
    table.loc[3, ["tax", "line"]] += 0.01
    assert list(np.flatnonzero(holds(rule, table, fails=True))) == [3]


def test_numbers_that_are_no_decimals_stay_floats():
    table = pd.DataFrame({"a": [1e-12, 1e40, np.inf, 1.0, -1.0, np.nan], "b": [1, 1, 1, 0, 1, 1.0]})
    assert list(holds("a / b > 0", table)) == [True, True, True, True, False, False]
    assert list(np.flatnonzero(holds("a / b > 0", table, fails=True))) == [4]


@pytest.mark.parametrize("rule", ["centre in (100, 200)", "centre::int + 1 in (101, 201)"])
def test_a_cell_that_a_rule_cannot_read_breaks_it(rule):
    table = pd.DataFrame({"centre": ["100", "O100", None, "300", "200"]})
    assert list(np.flatnonzero(holds(rule, table, fails=True))) == [1, 3]
    assert list(np.flatnonzero(holds(rule, table))) == [0, 4]


def test_a_code_that_its_list_lacks_is_wrong_but_not_replaced(fitted, orders, tmp_path):
    table = orders(60, seed=1)
    pd.DataFrame({"code": ["AB1 0XY"]}).to_csv(tmp_path / "list.csv", index=False)
    table["postcode"] = ["AB1 1XY"] + ["AB1 0XY"] * 59
    listed = {"listed_in": {"source": str(tmp_path / "list.csv"), "column": "code"}}
    result = under(fitted, table, columns={"postcode": listed})
    assert list(result.findings.query("check == 'rule'")["level"]) == ["wrong"]
    assert result.corrected["postcode"].equals(table["postcode"])
