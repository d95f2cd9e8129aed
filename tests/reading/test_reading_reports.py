"""Reports: headings, first lines, borders, web pages and DATEV's batches."""

import numpy as np
import pandas as pd
import pytest

from micad.config import InputError, Settings
from micad.reading import conform, infer_columns, text_files

FIELDS = ["vendor", "date", "invoice_no"]


@pytest.fixture
def lines():
    """Sixty synthetic invoices of one to three lines."""
    random = np.random.default_rng(0)
    invoices = pd.DataFrame(
        {
            "vendor": np.repeat(["Alder", "Birch", "Cedar", "Dune"], 15),
            "date": pd.date_range("2025-01-01", periods=60, unit="us"),
            "invoice_no": [f"N-{100 + 7 * number}" for number in range(60)],
        }
    )
    table = invoices.loc[invoices.index.repeat(np.resize([2, 1, 3], 60))].reset_index(drop=True)
    return table.assign(
        item=random.choice(["desk", "lamp"], 120), amount=random.lognormal(5, 1, 120).round(2)
    )


def on_first_lines(table, fields):
    export = table.copy()
    export.loc[table.duplicated("invoice_no"), fields] = None
    return export


@pytest.mark.parametrize("fields", [FIELDS, FIELDS[:2]])
def test_a_first_line_fills_the_lines_below(read, lines, fields, monkeypatch, tmp_path):
    monkeypatch.setattr(text_files, "_BLOCK_CHARACTERS", 700)
    lines.loc[lines["invoice_no"] == "N-380", "vendor"] = None  # a blank of the whole invoice
    export = on_first_lines(lines, fields)
    export.to_excel(tmp_path / "t.xlsx", index=False)
    for source in (export, export.to_csv(index=False), tmp_path / "t.xlsx"):
        result = read(source)
        result.assert_holds(lines)
        assert [choices["filled_down"] for choices in result.summary.choices.values()] == [fields]
    records = conform(export, infer_columns(export, Settings()), Settings())
    pd.testing.assert_frame_equal(records[lines.columns], lines)
    assert read(export, reading={"fill_down": False}).records["date"].count() == 60


def test_an_invoices_total_is_not_repeated_and_a_totals_row_is_not_filled(read, lines):
    lines["gross"] = lines.groupby("invoice_no")["amount"].transform("sum").round(2)
    export = on_first_lines(lines, [*FIELDS, "gross"])
    result = read(export.to_csv(index=False) + f",,,,{lines['amount'].sum():.2f},\n")
    result.assert_holds(lines.assign(gross=export["gross"]))
    assert result.rejected["vendor"].fillna("").tolist() == [""]


@pytest.mark.parametrize(
    ("blank", "step", "order"),
    [
        (["vendor"], 3, []),
        (["vendor", "invoice_no"], 3, []),
        (FIELDS, 40, []),
        (["date", "invoice_no"], 3, []),
        (["paid", "invoice_no"], 3, ["paid"]),
    ],
)
def test_ordinary_blanks_stay_blank(read, lines, blank, step, order):
    table = lines.assign(paid=lines["date"])[[*order, *lines.columns]]
    table.loc[1::step, blank] = None
    read(table).assert_holds(table)


def test_a_row_with_an_invoice_number_of_its_own_inherits_nothing(read, lines):
    table = lines.drop_duplicates("invoice_no", ignore_index=True)
    table.loc[1::3, ["vendor", "date"]] = None
    read(table).assert_holds(table)


@pytest.mark.parametrize("padding", [",,,,", ""])
@pytest.mark.parametrize("totals", [False, True])
def test_a_heading_fills_the_lines_below_and_is_no_record(read, lines, padding, totals):
    text = "Bills by vendor,,,,\n\n,date,invoice_no,item,amount\n"
    for vendor, part in lines.groupby("vendor"):
        text += f"{vendor}{padding}\n" + part.assign(vendor="").to_csv(index=False, header=False)
        if totals:
            text += f"Total for {vendor},,,,{part['amount'].sum():.2f}\n"
    result = read(text)
    result.assert_holds(lines)
    assert result.summary.causes == {"a heading": 4, **({"a totals row": 4} if totals else {})}


@pytest.mark.parametrize(
    ("heading", "name", "first"),
    [("Vendor: {}", "Vendor", "invoice_no"), ("{}", "heading", "date")],
)
def test_headings_above_the_records_first_cells_get_a_column(read, lines, heading, name, first):
    names = list(dict.fromkeys([first, *lines.columns[1:]]))
    text = ",".join(names) + "\n"
    for vendor, part in lines.groupby("vendor"):
        text += heading.format(vendor) + "\n" + part[names].to_csv(index=False, header=False)
        text += f"Total,,,{part['amount'].sum():.2f}\n"
    result = read(text)
    result.assert_holds(lines.rename(columns={"vendor": name})[[name, *names]])
    assert result.summary.causes == {"a heading": 4, "a totals row": 4}


@pytest.mark.parametrize("first", FIELDS)
def test_a_record_with_only_its_first_cell_is_no_heading(read, lines, first):
    table = lines[list(dict.fromkeys([first, *lines]))]
    table.iloc[:100:20, 1:] = None
    read(table.to_csv(index=False)).assert_holds(table)


def test_headings_within_headings(read, lines):
    table = lines.sort_values(["vendor", "item"], ignore_index=True)[
        ["vendor", "item", "date", "amount"]
    ]
    text = "vendor,item,date,amount\n"
    for vendor, outer in table.groupby("vendor"):
        text += f"{vendor},,,\n"
        for item, part in outer.groupby("item"):
            text += f",{item},,\n" + part.assign(vendor="", item="").to_csv(
                index=False, header=False
            )
    read(text).assert_holds(table)


@pytest.mark.parametrize(("bar", "dash"), [("|", "-"), ("│", "─")])
def test_a_printed_list_with_borders(read, lines, bar, dash):
    lines.loc[3, "item"] = '"Oslo" desk'
    rule, text = dash * 70 + "\n", ""

    def row(cells):
        return bar + "".join(f"{cell:13}{bar}" for cell in cells) + "\n"

    for page, part in lines.astype(str).groupby(lines.index // 25):
        text += f"02.01.2026   Open items, all   {page + 1}\n{rule}{row(lines)}{bar}{rule}"
        text += "".join(map(row, part.to_numpy())) + rule + "\n"
    result = read(text)
    result.assert_holds(lines)
    assert result.summary.causes == {"a repeat of the header": 4}


@pytest.mark.parametrize("cell", ["th", "td"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_web_page_named_xls(read, claims, tmp_path, cell, encoding):
    pages = [part.to_html(index=False) for part in (claims[:25], claims[25:])]
    tables = "".join(pages).replace("<th>", f"<{cell}>").replace("</th>", f"</{cell}>")
    title = "<table><tr><td>Claims</td></tr></table>"
    (path := tmp_path / "t.xls").write_text(f"<html><body>{title}{tables}</body></html>", encoding)
    result = read(path)
    result.assert_holds(claims)
    assert result.summary.choices[str(path)]["passed_over"] == ["table 1"]


def test_a_web_page_may_declare_its_code_page_and_span_few_cells(read):
    page = (
        '<meta charset="windows-1250"><table><tr><th>town<th>bill<tr><td>Plzeň<td>1.234,50</table>'
    )
    assert read(page.encode("cp1250")).records.loc[0, ["town", "bill"]].tolist() == [
        "Plzeň",
        1234.5,
    ]
    with pytest.raises(InputError, match="spans too many"):
        read(page.replace("<td>", '<td colspan="99999">').encode("cp1250"))


def test_a_datev_batch_takes_its_years_from_its_first_line(read):
    text = '"EXTF";700;21;"Buchungsstapel";12;;;"RE";"";"";1;2;20250701;4;20251201;20260131;"x"\n'
    text += "Umsatz (ohne Soll/Haben-Kz);Konto;Gegenkonto (ohne BU-Schlüssel);Belegdatum\n"
    text += "12,50;70001;4900;3112\n7,25;70002;4910;0201\n9,00;70003;4920;501\n"
    result = read(text.encode("cp1252"))
    assert list(result.kinds.values()) == ["number", "category", "category", "date"]
    days = result.records["Belegdatum"].astype(str).tolist()
    assert days == ["2025-12-31", "2026-01-02", "2026-01-05"]
