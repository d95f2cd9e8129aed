"""Exports as programs lay them out: quotes, comments, subtotals, encodings and workbooks."""

import csv
import io
from itertools import chain

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micad.config import InputError
from micad.reading import text_files
from micad.reading.fields import split_fields, split_rows


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.lists(st.text('ab,"\n é', max_size=5), min_size=2, max_size=4), min_size=1),
    size=st.integers(1, 9),
)
def test_rows_and_fields_agree_with_the_csv_module(rows, size):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    lines = text.getvalue().encode().splitlines(keepends=True)
    blocks, found = [b"".join(lines[n : n + size]) for n in range(0, len(lines), size)], []
    for part in split_rows(blocks, ","):
        placed = {}
        for places, columns in split_fields(part.texts, ",", 3):
            cells = zip(*(column.to_pylist() for column in columns), strict=True)
            placed |= dict(zip(places, map(list, cells), strict=True))
        found += [placed[place] for place in sorted(placed)]
    assert found == rows


@pytest.mark.parametrize("finish", ['24" wide, oak', 'oak, 24"', 'a "b", c\\d'])
def test_backslash_quotes(read, orders, finish):
    table = orders.assign(finish=[finish, "plain"] * 100)
    quoting = {"quoting": csv.QUOTE_NONNUMERIC, "doublequote": False, "escapechar": "\\"}
    read(table.to_csv(index=False, **quoting)).assert_holds(table)


def test_a_backslash_before_a_closing_quote_is_text(read, orders):
    table = orders.assign(folder=["C:\\in, out\\", "D:\\\\old\\"] * 100)
    read(table.to_csv(index=False, quoting=csv.QUOTE_ALL)).assert_holds(table)


@pytest.mark.parametrize(
    "comment", ["# key,txt,cat,day,int,sum\n", "#a;b\n#c;d\n" * 3, "Firm:,Acme,Period:,Q1,By:,me\n"]
)
def test_comments_above_the_header(read, orders, comment):
    read(comment + orders.to_csv(index=False)).assert_holds(orders)


def test_a_header_may_start_with_a_hash(read, orders):
    table = orders.rename(columns={"order_id": "#"})
    read(table.to_csv(index=False)).assert_holds(table)


def test_a_first_record_of_stray_words_is_a_record(read, orders):
    table = orders.astype(str)
    table.loc[0, ["qty", "amount"]] = "tbc"
    result = read(table.to_csv(index=False))
    assert (result.summary.accepted, result.summary.strays) == (200, {"qty": 1, "amount": 1})


def test_two_columns_of_decimal_commas(read):
    records = read("weight;amount\n" + "1,5;20,25\n2,25;7,5\n" * 30).records
    assert records.loc[0, ["weight", "amount"]].tolist() == [1.5, 20.25]


@pytest.mark.parametrize("separator", ",\t ")
def test_row_names_as_r_writes_them(read, orders, separator):
    text = orders.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    pd.testing.assert_frame_equal(read(text).records[orders.columns], orders)


def test_guarded_cells_and_an_unusual_separator(read, orders):
    guarded = orders.assign(order_id='="' + orders["order_id"] + '"')
    text = guarded.to_csv(index=False, sep="¦", quoting=csv.QUOTE_NONE, quotechar="'")
    read(text, reading={"separator": "¦"}).assert_holds(orders)


def test_files_joined_end_to_end(read, orders):
    result = read(orders[:90].to_csv(index=False) + orders[90:].to_csv(index=False))
    result.assert_holds(orders)
    assert result.summary.causes == {"a repeat of the header": 1}


@pytest.mark.parametrize("label", ["{} Ergebnis", "{}", "", "小計"])
@pytest.mark.parametrize("columns", [slice(None), [1, 5]])
@pytest.mark.parametrize("above", [False, True])
def test_subtotals_under_any_label(read, orders, label, columns, above):
    table, parts = orders.iloc[:, columns], []
    if label == "{}" and table.shape[1] == 2:
        label = "all of {}"
    for name, part in table.groupby("region"):
        row = pd.DataFrame([{"region": label.format(name), **part.sum(numeric_only=True).round(2)}])
        parts += [row, part] if above else [part, row]
    result = read(pd.concat(parts)[table.columns].to_csv(index=False))
    result.assert_holds(table)
    assert result.summary.causes == {"a totals row": 4}


@pytest.mark.parametrize("label", ["Average", "Keskiarvo", ""])
@pytest.mark.parametrize("columns", [slice(None), [1, 4, 5]])
def test_averages_under_any_label(read, orders, label, columns):
    table = orders.iloc[:, columns]
    for parts in ([table], [part for _, part in table.groupby("region")]):
        means = [part.mean(numeric_only=True).round(2).to_dict() for part in parts]
        rows = [pd.DataFrame([{"region": label, **each}]) for each in means]
        whole = pd.concat(chain(*zip(parts, rows, strict=True)))
        read(whole.to_csv(index=False)).assert_holds(table)


@pytest.mark.parametrize("columns", [slice(None), [1, 5]])
def test_a_footer_of_statistics(read, orders, columns, monkeypatch):
    monkeypatch.setattr(text_files, "_BLOCK_CHARACTERS", 2_000)
    table = orders.iloc[:, columns]
    footer = table.select_dtypes("number").agg(["median", "min", "max", "mean", "std", "count"])
    footer = footer.round(1 if columns == slice(None) else 2).reset_index(names="region")
    read(pd.concat([table, footer]).to_csv(index=False)).assert_holds(table)


def test_records_that_resemble_statistics(read):
    rows = [f"{('Good', 'Average')[row % 2]},{row % 5 + 1}" for row in range(40)]
    assert read("\n".join(["grade,stars", *rows, "Average,3", "Max,4"])).summary.rejected == 0
    bills = np.random.default_rng(0).lognormal(5, 1, 40)
    filled = pd.DataFrame({"bill": [bills.mean(), *bills, bills.mean()], "ward": "A"})
    assert read(filled).summary.rejected == 0


def test_subtotals_of_subtotals(read, orders):
    table, parts = orders.sort_values(["region", "item"], ignore_index=True), []

    def summed(part, **labels):
        return pd.DataFrame([{**labels, **part.sum(numeric_only=True).round(2)}])

    for region, outer in table.groupby("region"):
        for item, inner in outer.groupby("item"):
            parts += [inner, summed(inner, region=region, item=f"{item} yht.")]
        parts.append(summed(outer, region=f"{region} yht."))
    read(pd.concat([*parts, summed(table)]).to_csv(index=False)).assert_holds(table)


@pytest.mark.parametrize("seed", range(8))
def test_records_with_blanks_are_not_subtotals(read, seed):
    random = np.random.default_rng(seed)
    count = random.choice([30, 300, 3000])
    table = pd.DataFrame({"bin": random.choice(["a", "b", None], count)})
    assert read(table.assign(qty=random.integers(1, 6, count))[:-6]).summary.rejected == 0


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["стол", "лампа", "стул"]),
        ("gbk", ["桌子", "椅", "台灯"]),
        ("cp1253", ["γραφείο", "λάμπα", "ράφι"]),
        ("mac_roman", ["Stühle", "Tür", "Bänke"]),
        ("cp1250", ["krzesło", "półka", "łóżko"]),
        ("cp1254", ["İstanbul", "Eskişehir", "Ankara"]),
    ],
)
def test_a_legacy_encoding_is_asked_for(read, orders, encoding, words):
    table = orders.assign(item=np.resize(words, 200))
    content = table.to_csv(index=False).encode(encoding)
    with pytest.raises(InputError, match=r"reading\.encoding"):
        read(content)
    read(content, reading={"encoding": encoding}).assert_holds(table)


@pytest.mark.parametrize(
    "words",
    [
        ["Ações", "Größe", "pääte", "“déjà”", "£££", "5 m²", "à l’été", "SÃO JOÃO", "Nº 5 °C"],
        ["Zoë", "Chloë", "Citroën"],
        ["Þór", "Guðmundur", "Reykjavík"],
        ["naïve"],
    ],
)
def test_western_text_is_not_garbled(read, orders, words):
    table = orders.assign(item=np.resize(words, 200))
    read(table.to_csv(index=False).encode("cp1252")).assert_holds(table)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp1250", ["Plzeň", "České Budějovice"]), ("cp1257", ["kėdė", "Rīga", "Liepāja"])],
)
def test_code_pages_that_give_plain_letters_are_not_guessed(read, orders, encoding, words):
    table = orders.assign(item=np.resize(words, 200))
    content = table.to_csv(index=False).encode(encoding)
    assert read(content).records["item"][0] == words[0].encode(encoding).decode("cp1252")
    read(content, reading={"encoding": encoding}).assert_holds(table)


def test_one_bad_byte_in_utf_8(read, claims):
    content = claims.to_csv(index=False).encode().replace(b"00014", b"0001\xe9")
    with pytest.raises(InputError, match=r"reading\.encoding"):
        read(content)
    with pytest.raises(InputError, match="Line 4 cannot be read as utf-8"):
        read(content, reading={"encoding": "utf-8"})


@pytest.fixture
def saved(tmp_path):
    """Save sheets of rows or frames as a workbook, after `change` has had the first sheet."""

    def save(change=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            if isinstance(rows, pd.DataFrame):
                rows = [rows.columns, *rows.itertuples(index=False)]
            for row in rows:
                sheet.append(list(row))
        if change:
            change(book.worksheets[0])
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_merged_cells(read, orders, tmp_path):
    table = orders.set_index(["region", "order_id"])
    table.to_excel(tmp_path / "t.xlsx", merge_cells=True, startrow=2, startcol=1)
    read(tmp_path / "t.xlsx").assert_holds(table.reset_index())


@pytest.mark.parametrize("merged", [False, True])
def test_a_header_of_two_rows(read, saved, orders, merged):
    def merge(sheet):
        for cells in ("A1:A2", "B1:B2", "C1:C2", "D1:D2", "E1:F1") * merged:
            sheet.merge_cells(cells)

    head = [[*orders.columns[:4], "Ordered", None], [None] * 4 + ["qty", "amount"]]
    read(saved(merge, Data=[*head, *orders.itertuples(index=False)])).assert_holds(orders)


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("town,A,,B,|,qty,sum,qty,sum", "A qty,A sum,B qty,B sum"),
        ("town,Sold,,,|,A,,B,|,qty,sum,qty,sum", "A qty,A sum,B qty,B sum"),
        ("town,X,,Y,|,A,,A,|,qty,sum,qty,sum", "X A qty,X A sum,Y A qty,Y A sum"),
        (",X,X,Y,Y|,A,A,A,A|town,qty,sum,qty,sum", "X A qty,X A sum,Y A qty,Y A sum"),
        ("town,A,A,A,A|,2025,2025,2026,2026|,n,m,n,m", "2025 n,2025 m,2026 n,2026 m"),
        ("town,2025,2025,2026,2026|,n,m,n,m", "2025 n,2025 m,2026 n,2026 m"),
        ("town,A,,B,|,2025,2026,2025,2026", "A 2025,A 2026,B 2025,B 2026"),
        (",qty,qty,sum,sum|item,A,B,A,B|town,,,,", "qty A,qty B,sum A,sum B"),
        ("what,qty,qty,sum,sum|item,A,B,A,B|town,,,,", "qty A,qty B,sum A,sum B"),
    ],
)
def test_repeated_names_take_their_groups(read, head, names):
    result = read("\n".join([*head.split("|"), *(f"t{row},{row},2.5,3,4.5" for row in range(9))]))
    assert list(result.kinds) == ["town", *names.split(",")]
    assert result.summary.read == 9


@pytest.mark.parametrize("merged", [False, True])
def test_a_header_of_three_rows(read, saved, orders, merged):
    def merge(sheet):
        for cells in ("A1:A3", "B1:B3", "C1:C3", "D1:D3", "E1:F1", "E2:F2") * merged:
            sheet.merge_cells(cells)

    head = [[*orders.columns[:4], "Figures"], [None] * 4 + ["Net"], [None] * 4 + ["qty", "amount"]]
    read(saved(merge, Data=[*head, *orders.itertuples(index=False)])).assert_holds(orders)


@pytest.mark.parametrize(
    "below", [",,,,pcs,EUR\n,,,,int,float\n", "Order,Area,Article,Day,Pieces,Price\na,b,c,d,e,f\n"]
)
def test_rows_that_describe_the_columns(read, orders, below):
    read(orders.to_csv(index=False).replace("\n", "\n" + below, 1)).assert_holds(orders)


def test_a_first_record_without_figures_stays_below_two_rows_of_names(read):
    rows = "".join(f"t{row},{row},2.5\n" for row in range(9))
    assert read("town,Sold,\n,qty,sum\nfirst,,\n" + rows).records["town"][0] == "first"


def test_months_as_names(read, saved, orders):
    months = {pd.Timestamp(2025, month, 1): orders["amount"] + month for month in (1, 2, 3)}
    table = pd.DataFrame({"item": orders["item"], **months})
    assert list(read(saved(Data=table)).kinds) == ["item", "2025-01-01", "2025-02-01", "2025-03-01"]
    for names in (["item", "Jan-25", "Feb-25", "Mar-25"], ["item", "202411", "202412", "202501"]):
        assert list(read(table.to_csv(index=False, header=names)).kinds) == names


def test_a_stray_cell_beside_the_table_is_no_variable(read, saved, orders):
    result = read(saved(lambda sheet: sheet.cell(900, 30, "x"), Data=orders))
    assert (result.summary.accepted, result.roles["unnamed 30"]) == (200, "left out")


def test_typed_numbers_are_never_parsed_again(read, saved, orders):
    stored = read(orders.to_csv(index=False, sep=";", decimal=",")).columns
    batch = orders[:4].assign(amount=[3.431, "n/a", "2,5", 7.25])
    amounts = read(saved(Data=batch), stored=stored).records["amount"]
    np.testing.assert_array_equal(amounts, [3.431, np.nan, 2.5, 7.25])


def test_percentages_and_padded_codes_are_read_as_shown(read, saved, orders):
    def dress(sheet):
        for rate, code in sheet["G2:H201"]:
            rate.number_format, code.number_format = "0.0%", "00000"

    path = saved(dress, Data=orders.assign(rate=[0.12, 0.07] * 100, zone=[1234, 98125] * 100))
    read(path).assert_holds(orders.assign(rate=[12.0, 7.0] * 100, zone=["01234", "98125"] * 100))


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_formulas_without_values(read, orders, tmp_path, engine):
    path = tmp_path / "t.xlsx"
    orders.assign(twice="=F2*2").to_excel(path, index=False, engine=engine)
    with pytest.raises(InputError, match="have no stored values"):
        read(path)
    total = pd.DataFrame([{"order_id": "Total", "amount": "=SUM(F2:F201)"}])
    pd.concat([orders, total]).to_excel(path, index=False, engine=engine)
    read(path).assert_holds(orders)


def test_the_table_is_found_among_the_sheets(read, saved, orders):
    def stray(sheet):
        sheet["XFD1048576"] = "x"

    summary = orders[["item", "amount"]][:40]
    path = saved(stray, Notes=[["a"]], Summary=summary, Jan=orders[:90], Feb=orders[90:])
    result = read(path)
    result.assert_holds(orders)
    choices = result.summary.choices[str(path)]
    assert choices["sheets"] == ["Jan", "Feb"]
    assert choices["passed_over"] == ["sheet 'Notes'", "sheet 'Summary'"]
    with pytest.raises(InputError, match="'Data' spans more than the limit"):
        read(saved(stray, Data=orders, Summary=summary))
