"""The corrected table is its source, but for the corrections."""

from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micad import synthetic
from micad.correcting import write_corrected
from micad.reading.imitating import written_like
from micad.reading.patching import Patch, patched
from micad.schemas.columns import Column

CORRECTIONS = [(1, "amount", "12345.6"), (2, "paid_on", "2031-03-04"), (3, "vendor", 'A; "B"')]


@pytest.fixture(scope="module")
def export(tmp_path_factory, run_stages):
    """A synthetic ledger as a German spreadsheet saves it, and its run."""
    folder, table = tmp_path_factory.mktemp("export"), synthetic.ledger(300, fault_share=0)[0]
    lines = ["\ufeffZahlungen", "", "payment_id;vendor;paid_on;amount;note"]
    for row in table.itertuples():
        amount = f"{row.amount:,.2f}".translate(str.maketrans(",.", ".,"))
        note = '"two\nlines; ""quoted"""' if row.Index % 2 else ""
        lines.append(f'{row.payment_id};"{row.vendor}";{row.paid_on:%d.%m.%Y};{amount};{note}')
    (folder / "export.csv").write_bytes("\r\n".join(lines).encode())
    return lines, run_stages(folder / "out", "run", folder / "export.csv")


def corrected(run, to):
    write_corrected(run, to, pd.DataFrame(CORRECTIONS, columns=["row", "variable", "value"]), False)
    return to


def test_a_delimited_file_changes_in_the_corrected_cells_alone(export, tmp_path):
    lines, run = export
    fields = [line.split(";") for line in lines]
    fields[4][3], fields[5][2], fields[6][1] = "12.345,60", "04.03.2031", '"A; ""B"""'
    expected = "\r\n".join(map(";".join, fields)).encode()
    assert corrected(run, tmp_path / "a.csv").read_bytes() == expected


def test_numbers_and_dates_have_their_types_in_a_sheet_and_in_parquet(export, tmp_path):
    table = pd.read_parquet(corrected(export[1], tmp_path / "a.parquet"))
    assert (table["amount"][1], table["paid_on"][2]) == (12345.6, pd.Timestamp("2031-03-04"))
    sheet = openpyxl.load_workbook(corrected(export[1], tmp_path / "b.xlsx")).active
    assert (sheet["D3"].value, sheet["C4"].value) == (12345.6, datetime(2031, 3, 4))
    assert sheet["D9"].value == table["amount"][7]


@pytest.mark.parametrize(
    "form", ["%d/%m/%y", "%m/%d/%Y %H:%M", "%d-%b-%Y", "%B %d, %Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%S"]
)
def test_a_date_is_written_as_its_column_writes_them(form):
    days = pd.Series(pd.date_range("2011-11-11", periods=90, freq="5D"))
    column = Column(name="day", kind="date", role="variable", day_first=form.startswith("%d"))
    texts = pd.Series(["2026-03-04"], dtype="str")
    written = written_like(texts, days.dt.strftime(form), days, column)
    assert written.tolist() == [f"{datetime(2026, 3, 4):{form}}"]


def test_no_digit_of_a_correction_is_lost_to_its_columns_form():
    values = pd.Series([1200.0, 5.5, 70.25])
    column = Column(name="price", kind="number", role="variable", units=(("£#", 1),))
    texts = pd.Series(["1234.5", "0.125", None], dtype="str")
    written = written_like(texts, values.map("£{:,.2f}".format), values, column)
    assert written[:2].tolist() == ["£1,234.50", "£0.125"] and pd.isna(written[2])


cells = st.text(alphabet='ab ,"\n', max_size=5)


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=4), st.integers(0, 2), cells)
def test_a_patched_file_reads_as_the_table_with_that_cell_changed(rows, column, after):
    def as_csv(table):
        return "".join(",".join('"' + c.replace('"', '""') + '"' for c in r) + "\n" for r in table)

    line = as_csv(rows[:-1]).count("\n") + 1
    changed = [*rows[:-1], [after if n == column else cell for n, cell in enumerate(rows[-1])]]
    patch = Patch(line, column, rows[-1][column], after)
    assert patched(as_csv(rows), ",", [patch]) == as_csv(changed)
