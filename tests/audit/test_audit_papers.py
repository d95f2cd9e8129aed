"""The working papers tie to their source, and hold every hit and every decision."""

import hashlib
import shutil
from datetime import date

import openpyxl
import pandas as pd
import pytest

from micad import synthetic
from micad.audit import papers
from micad.audit.population import Period, population_of
from micad.audit.sample_review import reviewed_sample
from micad.audit.sampling import confidence_factor
from micad.feedback.intake import take_in
from micad.store.workspace import Workspace


def lines_of(sheet):
    """By its label, the other cells of each line that are not blank."""
    return {row[0]: [cell for cell in row[1:] if cell is not None] for row in sheet.values if row}


def written(population, folder):
    papers.write_papers(population, folder / "papers.xlsx")
    return openpyxl.load_workbook(folder / "papers.xlsx")


def test_the_command_writes_totals_that_tie_to_the_source(audited, micad):
    said = micad("audit", "--to", "a.xlsx", "--out", "out", cwd=audited.folder).stdout
    book, table = openpyxl.load_workbook(audited.folder / "a.xlsx"), audited.table
    summary = lines_of(book.worksheets[0])
    assert summary["Records audited"] == [len(table), round(table["amount"].sum(), 2)]
    assert summary["Rows in the source"][0] == len(table) + 1
    digest = hashlib.sha256((audited.folder / "books.csv").read_bytes()).hexdigest()
    assert summary["Hash of the input"] == [digest]
    assert lines_of(book["Settings"])["holidays"] == ["GB-ENG"]
    assert lines_of(book["Checks"])["balance"][1].startswith("Not run. The table is no journal")
    assert "Round sums: 1 hit\n" in said and 83_000 in lines_of(book["5 Round sums"])[200]
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert any(str(cell.value).startswith("=HYPERLINK") for cell in cells)
    assert not any(cell.data_type == "f" for cell in cells)


def test_a_long_list_goes_on_in_further_sheets(audited, tmp_path, monkeypatch):
    monkeypatch.setattr(papers, "SHEET_ROWS", 10)
    book = written(population_of(audited.run), tmp_path)
    sheets = [lines_of(sheet) for sheet in book if sheet.title.startswith("3 Largest")]
    rows = {label for sheet in sheets for label in sheet if isinstance(label, int)}
    assert rows == set(audited.table["amount"].abs().nlargest(25, keep="all").index)
    assert len(sheets) > 2 and f"Sheet {len(sheets)} of {len(sheets)}" in sheets[-1]


def test_the_bound_comes_with_the_last_verdict_and_the_papers_say_who_decided(audited, tmp_path):
    run = Workspace(shutil.copytree(audited.folder / "out", tmp_path / "out")).runs()[0]
    population = population_of(run)
    drawn = reviewed_sample(population)
    records = population.records.take(drawn.sample.places)
    small = records.index[records["amount"] < drawn.sample.interval]
    sheet = records[["payment_id"]].assign(verdict="normal")
    sheet.loc[[200, small[0]], "verdict"] = "anomaly", ""  # a correct value confirms its record
    sheet.loc[small[0], "correct column"] = "amount"
    sheet.loc[small[0], "correct value"] = records["amount"][small[0]] / 2

    sheet[:-1].to_csv(tmp_path / "some.csv", index=False)
    take_in(run.feed, tmp_path / "some.csv", user="ann")
    assert reviewed_sample(population).bound is None
    sheet[-1:].to_csv(tmp_path / "last.csv", index=False)
    take_in(run.feed, tmp_path / "last.csv", user="bob")

    book, interval = written(population, tmp_path), drawn.sample.interval
    factor = (confidence_factor(0, 0.95) + confidence_factor(1, 0.95)) / 2
    upper = lines_of(book["Sample"])["Upper bound on overstatement, at 95% confidence"]
    assert upper == [pytest.approx(83_000 + interval * factor, abs=0.01)]
    cases = pd.read_excel(tmp_path / "papers.xlsx", "Cases", engine="openpyxl").set_index("row")
    assert cases.loc[200, ["status", "by"]].tolist() == ["confirmed", "ann"]
    assert pd.notna(cases.loc[200, "when"])


def test_overlapping_nights_count_each_record_once_in_its_newest_version(tmp_path, run_stages):
    table, _ = synthetic.ledger(1200, 1, 0.01)
    for name, part in {"train": table[:500], "first": table[500:900]}.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    table.loc[850, "amount"] += 1
    table[700:].to_csv(tmp_path / "second.csv", index=False)
    for kind, name in (("train", "train"), ("score", "first"), ("score", "second")):
        run = run_stages(tmp_path / "out", kind, tmp_path / f"{name}.csv", id="payment_id")

    of_run = lines_of(written(population_of(run), tmp_path)["Summary"])
    assert of_run["Records audited"] == [500, round(table["amount"][700:].sum(), 2)]
    period = Period(date(2025, 5, 1), date(2025, 10, 31))
    book = written(population_of(run, period, whole_feed=True), tmp_path)
    amounts = table["amount"][table["paid_on"].between("2025-05-01", "2025-10-31")]
    assert lines_of(book["Summary"])["Records audited"] == [len(amounts), round(amounts.sum(), 2)]
    assert book["Batches"].max_row == 4 and book["Cases"].max_row > 1
