import openpyxl
import pandas as pd


def read(run):
    sheet = openpyxl.load_workbook(run.folder / "review.xlsx").worksheets[0]
    header, *rows = sheet.iter_rows()
    names = [cell.value for cell in header]
    return sheet, names, [dict(zip(names, row, strict=True)) for row in rows]


def test_the_sheet_has_the_queue_a_random_sample_and_keys(orders):
    sheet, names, rows = read(orders.run)
    assert names[:4] == ["order", "verdict", "key", "sample"]
    assert [row["sample"].value for row in rows] == ["flagged"] * 18 + ["random"] * 20
    keys = pd.read_parquet(orders.run.work / "keys.parquet").set_index("row")["key"]
    for row in rows:
        run, place, key = row["key"].value.split("/")
        assert (run, key) == (orders.run.name, f"{keys[int(place)]:016x}")
        assert row["order"].value == orders.table["order"][int(place)]
        assert row["day"].value == orders.table["day"][int(place)]
        is_flagged = int(place) == 30 or orders.scores["flagged"][int(place)]  # 30 is rejected
        assert is_flagged == (row["sample"].value == "flagged")
    (choice,) = sheet.data_validations.dataValidation
    assert (choice.formula1, str(choice.sqref)) == ('"anomaly,normal"', "B2:B39")


def test_each_case_has_its_level(orders):
    levels = [row["level"].value for row in read(orders.run)[2]]
    assert levels == [case.level for case in orders.summary.queue] + [None] * 20


def test_suspect_cells_are_shaded(orders):
    _, _, rows = read(orders.run)
    for row, case in zip(rows, orders.summary.queue, strict=False):
        shaded = {name for name in orders.table if row[name].fill.fill_type}
        assert shaded == {each.name for each in case.suspects}


def test_text_stays_text_and_no_column_is_lost(hostile):
    _, names, rows = read(hostile.run)
    assert names[:4] == ["key (id)", "verdict", "key", "sample"]
    assert {"Verdict (2)", "score (2)"} <= set(names)
    assert not any(c.data_type == "f" or c.hyperlink for row in rows for c in row.values())
    by_row = {row["row"].value: row for row in rows}
    for place in (0, 1, 2, 4, 5):
        assert by_row[place]["key (id)"].value == hostile.table["key"][place]
        assert by_row[place]["score (2)"].value == hostile.table["score"][place]


def test_a_quiet_night_without_ids_still_has_its_sample(nights):
    _, names, rows = read(nights.quiet.run)
    assert names[:3] == ["verdict", "key", "sample"]
    assert [row["sample"].value for row in rows] == ["random"] * 20
