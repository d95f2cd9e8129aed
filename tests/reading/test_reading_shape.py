"""Headers, ragged rows, totals and limits."""

import gzip

import pandas as pd
import pyarrow.parquet as pq
import pytest

from micad.config import InputError
from micad.reading import read_text_table, text_files


def lines_of(table):
    return table.to_csv(index=False).splitlines()


def test_a_ragged_row_is_rejected_with_its_line(read, claims):
    lines = lines_of(claims)
    lines[2] = lines[2].replace("Orléans", '"Orléans\nsud"')
    lines[9] += ",surplus"
    lines[12] = "00077,NA"
    result = read("\n".join(["Claims", "", *lines]))
    assert result.rejected["row"].tolist() == [8, 11]
    assert result.rejected["reason"].tolist() == [
        "line 13 has 6 fields, and the header has 5",
        "line 16 has 2 fields, and the header has 5",
    ]
    assert result.rejected["paid"][0] == "2026-01-09,surplus"
    assert result.records["town"][1] == "Orléans\nsud"


def test_an_unclosed_quote_costs_one_row(read, claims):
    lines = lines_of(claims)
    lines[4] = lines[4].replace(",2026", ',"2026')
    result = read("\n".join(lines))
    assert result.rejected["reason"].tolist() == ["line 5: a quote is never closed"]
    assert result.summary.accepted == 39


def test_rows_and_lines_are_counted_across_blocks(read, claims, monkeypatch):
    claims.loc[::3, "town"] = "two\nlines"
    text = claims.to_csv(index=False) + "short,row\n"
    whole = read(text)
    monkeypatch.setattr(text_files, "_BLOCK_CHARACTERS", 200)
    split = read(text)
    pd.testing.assert_frame_equal(split.records, whole.records)
    assert split.records["town"].tolist() == claims["town"].tolist()
    assert split.rejected["reason"].tolist() == ["line 56 has 2 fields, and the header has 5"]


def test_a_spreadsheet_may_drop_empty_last_cells(read, claims):
    lines = lines_of(claims.assign(remark=None))
    result = read("\n".join(lines[:16] + [line.removesuffix(",") for line in lines[16:]]))
    assert (result.summary.accepted, result.kinds["remark"]) == (40, "empty")


def test_a_shifted_row_is_ragged_even_if_it_ends_in_a_blank(read, claims):
    lines = lines_of(claims.assign(remark=None))
    lines[3] = lines[3].replace("Malmö", "Malmö, north")
    assert read("\n".join(lines)).rejected["row"].tolist() == [2]


def test_a_space_before_a_quoted_cell(read):
    records = read('name, bill\n"Lee, A", "1,200.50"\n"Roy, B", 7\n').records
    assert records["bill"].tolist() == [1200.5, 7]


def test_a_single_column_of_decimal_commas(read):
    assert read("bill\n1,5\n2,25\n30,75\n4,5\n").records["bill"].tolist() == [1.5, 2.25, 30.75, 4.5]


@pytest.mark.parametrize("units", [",,EUR,d,", "--,--,--,--,--"])
def test_group_names_and_units_around_the_header(read, claims, units):
    header, *rows = lines_of(claims)
    result = read("\n".join(["Claim,Claim,Cost,Cost,Cost", header, units, *rows]))
    assert list(result.kinds) == list(claims.columns)
    assert result.rejected["row"].tolist() == [0]


def test_years_can_be_names(read):
    assert list(read("town,2025,2026\nA,5,7\nB,6,9\nC,1,4\n").kinds) == ["town", "2025", "2026"]


def test_header_line_overrides_the_search(read):
    result = read("x,y\n10,20\n1,5\n2,7\n", reading={"header_line": 2})
    assert result.records["20"].tolist() == [5, 7]


def test_no_column_is_lost_to_its_name(read):
    result = read("row,reason,__row__,a,a,\n" + "1,x,5,2,3,k\n" * 9 + "oops,y,6,4,5,m,n\n")
    assert list(result.records) == [
        "__row__",
        "row",
        "reason",
        "__row__ (2)",
        "a",
        "a (2)",
        "unnamed 6",
    ]
    refused = result.rejected.iloc[0]
    assert (refused["row"], refused["row (2)"], refused["reason (2)"]) == (9, "oops", "y")


@pytest.mark.parametrize("label", ["Total", "", "Celkem"])
def test_a_totals_row_is_rejected(read, claims, label):
    result = read(claims.to_csv(index=False) + f",{label},{claims['bill'].sum():.2f},,\n")
    assert result.summary.causes == {"a totals row": 1}


def test_subtotals_and_footnotes_are_rejected(read, claims):
    lines = lines_of(claims)
    lines.insert(20, ",Malmö total,12345.5,,")
    result = read("\n".join([*lines, "Source: the claims ledger,,,,"]))
    assert result.summary.causes == {"a totals row": 1, "a note below the table": 1}


def test_total_can_be_a_category(read):
    rows = [f"{('Partial', 'Total')[row % 2]},{row * 31 % 17}.5" for row in range(30)]
    assert read("\n".join(["damage,bill", *rows])).summary.rejected == 0


def test_the_chunk_size_sets_only_the_row_groups(read, claims, tmp_path):
    whole, chunked = read(claims), read(claims, compute={"chunk_rows": 16})
    pd.testing.assert_frame_equal(whole.records, chunked.records)
    groups = pq.read_metadata(tmp_path / "records.parquet")
    assert [groups.row_group(n).num_rows for n in range(groups.num_row_groups)] == [16, 16, 8]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"a,b\n", "header but no rows"),
        (b"1,north,2.5\n7,south,3.5\n4,north,1.5\n", "no header"),
        (b"<html><table><tr><td>1</td></tr></table>", "web page"),
        (b"PAR1 and then nothing", "damaged"),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:-12], "damaged"),
        (bytes(range(256)) * 9, "neither text"),
        (b"c," * 5001 + b"\n", "limit is 5,000"),
        (b"a,b\n1,2\n3," + b"x" * 1_000_001, "1,000,000 characters"),
        (gzip.compress(b"x" * 17_000_000, 1), "line is longer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_late_accent_and_a_named_encoding(read):
    late = "town,bill\n" + "Bern,1\n" * 40_000 + "Genève,2\n"
    for encoding in ("utf-8", "cp1252"):
        assert read(late.encode(encoding)).records["town"].iloc[-1] == "Genève"
    polish = read("town,bill\nŁódź,1\n".encode("cp1250"), reading={"encoding": "cp1250"})
    assert polish.records["town"][0] == "Łódź"


def test_a_text_table_keeps_cells_as_written(tmp_path):
    (tmp_path / "verdicts.csv").write_text("Checked today\n\nid;verdict\n007;anomaly\n8;\n")
    table = read_text_table(tmp_path / "verdicts.csv")
    assert table.to_dict("list") == {"id": ["007", "8"], "verdict": ["anomaly", ""]}
