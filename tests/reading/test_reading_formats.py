"""One table gives one result in every format; warehouse exports; bounded memory."""

import json
import sqlite3
import sys
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandera.config import ValidationDepth, config_context

from micad.config import InputError, Settings
from micad.reading import (
    ChunkWriter,
    NoRows,
    as_frame,
    conform,
    fingerprint,
    infer_columns,
    sheets,
    sources,
    stray_cells,
    text_files,
)

ROWS = 60
WORDS = ["NA", "None", "Zürich", "a,b", 'say "hi"', "two\nlines", "007", "a;b", "C:\\in\\", "東京"]


@settings(
    max_examples=4,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    seed=st.integers(0, 999),
    odd_amounts=st.lists(st.sampled_from([None, "n/a", "tbc", 1e-7, 3.431, -1e12]), max_size=5),
    odd_days=st.lists(st.sampled_from([None, "-", "soon", datetime(2026, 3, 4, 5, 6)]), max_size=4),
    placeholders=st.booleans(),
)
def test_one_table_gives_one_result(read, tmp_path, seed, odd_amounts, odd_days, placeholders):
    random = np.random.default_rng(seed)
    amounts = random.lognormal(4, 1, ROWS).round(3).tolist()
    days = [datetime(2026, 1 + n % 12, 1 + n % 28) for n in random.integers(999, size=ROWS)]
    if placeholders:
        amounts[10:16], days[20:30] = [-999] * 6, [datetime(9999, 12, 31)] * 10
    amounts[: len(odd_amounts)], days[5 : 5 + len(odd_days)] = odd_amounts, odd_days
    cells = {
        "claim_id": [str(10**18 + 7 * row) for row in range(ROWS)],
        "word": random.choice(WORDS, ROWS).tolist(),
        "zone": random.choice(["01234", "98125", "00501"], ROWS).tolist(),
        "amount": amounts,
        "count": [None, *random.integers(9, size=ROWS - 1).tolist()],
        "day": days,
        "urgent": (random.random(ROWS) < 0.5).tolist(),
    }
    table = pd.DataFrame(cells, dtype=object)
    loose = table.assign(day=table["day"].map(str, na_action="ignore"))
    objects = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]

    table.to_excel(tmp_path / "t.xlsx", index=False)
    (tmp_path / "t.json").write_text(json.dumps(objects, default=str, indent=1))
    (tmp_path / "t.jsonl").write_text("\n".join(json.dumps(o, default=str) for o in objects))
    typed = {
        name: [v if v is None else str(v) for v in values] if str in map(type, values) else values
        for name, values in cells.items()
    }
    pq.write_table(arrow := pa.table(typed), tmp_path / "t.parquet")
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        stored = loose.assign(urgent=loose["urgent"].map(str))
        stored.to_sql("t", connection, if_exists="replace", index=False, dtype="BLOB")

    expected = read(table.to_csv(index=False))
    assert list(expected.kinds.values()) == [
        *("id", "category", "category", "number", "number", "date", "category")
    ]
    results = [read(tmp_path / f"t.{end}") for end in ("xlsx", "json", "jsonl", "parquet")]
    results.append(read(f"sqlite:///{tmp_path}/t.db", reading={"query": "select * from t"}))
    found = [(result.columns, result.whole) for result in results]
    for frame in map(as_frame, (table, arrow, pl.from_arrow(arrow))):
        columns = infer_columns(frame, Settings())
        found.append((columns, conform(frame, columns, Settings())))
    for columns, records in found:
        assert {column.name: column.kind for column in columns} == expected.kinds
        pd.testing.assert_frame_equal(records[[*cells]], expected.whole[[*cells]], check_exact=True)
        for name in cells:
            assert (stray_cells(records, name) == stray_cells(expected.whole, name)).all()


def test_a_json_list_across_blocks(read, claims, tmp_path, monkeypatch):
    path, text = tmp_path / "t.json", claims.to_json(orient="records", date_format="iso")
    monkeypatch.setattr(text_files, "_BLOCK_CHARACTERS", 70)
    for content in (text, f'{{"count": 40, "data": {text}, "next": null}}'):
        path.write_text(content)
        read(path).assert_holds(claims)
    path.write_text(text[:-30])
    with pytest.raises(InputError, match="Item 40 is cut short"):
        read(path)
    monkeypatch.undo()
    claims.to_json(path, date_format="iso")
    with pytest.raises(InputError, match="by column"):
        read(path)


def test_parquet_types_stay_exact(read, orders, tmp_path):
    ids = [Decimal(10**17 + row) for row in range(200)]
    frame = orders[["item"]].assign(rate=np.float32([0.2, 0.1] * 100))
    table = pa.Table.from_pandas(frame.set_axis(pd.RangeIndex(7, 407, 2, name="line")))
    table = table.append_column("id", pa.array(ids, pa.decimal128(38, 10)))
    table = table.append_column("end", pa.array([datetime(9999, 12, 31)] * 200))
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    records = read(tmp_path / "t.parquet", id="id", columns={"rate": {"max": 0.2}}).records
    assert records["id"].tolist() == [*map(str, ids)]
    assert records["line"].tolist() == [*range(7, 407, 2)]
    assert (records["rate"][0], records["end"][0].year) == (0.2, 9999)


def test_a_page_that_fails_its_checksum(read, tmp_path):
    path, table = tmp_path / "t.parquet", pa.table({"x": np.arange(500.0)})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(np.float64(77).tobytes(), np.float64(5).tobytes()))
    with pytest.raises(InputError, match="damaged"):
        read(path)


@pytest.mark.parametrize("count", [3_700_000, 2**31 - 1, -800_000])
def test_an_impossible_year_is_one_stray(read, tmp_path, count):
    days = pa.array([count, *range(20_000, 20_040)], pa.int32()).cast(pa.date32())
    pq.write_table(pa.table({"day": days}), tmp_path / "t.parquet")
    result = read(tmp_path / "t.parquet")
    assert result.summary.strays == {"day": 1}
    assert result.records["day"][1] == pd.Timestamp("2024-10-04")


def test_postgresql_infinity_and_no_rows(read, postgres):
    query = """select case n when 1 then 'infinity' when 2 then '12026-01-01'
                      else date '2026-01-01' + n end as day from generate_series(1, 40) n"""
    assert read(postgres, reading={"query": query}).summary.strays == {"day": 2}
    with pytest.raises(NoRows):
        read(postgres, reading={"query": query + " where n < 0"})


def test_parts_without_an_extension(read, orders, tmp_path):
    (folder := tmp_path / "t").mkdir()
    orders[:50].to_parquet(folder / "000000_0", index=False)
    orders[50:90].to_csv(folder / "000001_0", index=False)
    orders[90:].to_parquet(folder / "part-2.parquet", index=False)
    (folder / "_SUCCESS").touch()
    (folder / "README").write_text("Synthetic orders")
    result = read(folder)
    result.assert_holds(orders)
    passed = result.summary.choices[str(folder)]["passed_over"]
    assert passed == ["file 'README'", "file '_SUCCESS'"]
    (folder / "part-3.orc").write_bytes(b"ORC")
    with pytest.raises(InputError, match=r"part-3\.orc cannot be read"):
        read(folder)


def test_a_delta_table_gives_its_live_rows_or_is_refused(read, orders, tmp_path):
    write_deltalake(folder := tmp_path / "t", orders)
    before = fingerprint(folder)
    write_deltalake(folder, orders[:100], mode="overwrite")
    write_deltalake(folder, orders[100:150].reset_index(drop=True), mode="append")
    read(folder).assert_holds(orders[:150])
    assert fingerprint(folder) != before
    (folder / "_delta_log" / f"{0:020}.json").unlink()
    with pytest.raises(InputError, match="live rows"):
        read(folder)


def test_a_delta_table_has_its_partition_values_in_its_log(read, orders, tmp_path):
    write_deltalake(folder := tmp_path / "t", orders, partition_by="region")
    log = folder / "_delta_log" / f"{0:020}.json"
    for number, part in enumerate(folder.glob("region=*")):
        log.write_text(log.read_text().replace(part.name, f"x{number}"))
        part.rename(folder / f"x{number}")
    records = read(folder).records.sort_values("order_id", ignore_index=True)
    pd.testing.assert_frame_equal(records[orders.columns], orders)


def test_a_delta_table_names_the_extra_that_it_needs(read, tmp_path, monkeypatch):
    (tmp_path / "t" / "_delta_log").mkdir(parents=True)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"micad\[delta\]"):
        read(tmp_path / "t")


def test_a_bracket_in_the_url_of_a_folder(read, orders):
    memory = fsspec.filesystem("memory")
    content = orders[:50].drop(columns="region").to_csv(index=False).encode()
    memory.pipe_file("/orders [2025]/region=East/a.csv", content)
    assert read("memory://orders [2025]").records["region"].tolist() == ["East"] * 50


def test_a_file_that_changes_while_it_is_read(orders, tmp_path):
    orders.to_csv(path := tmp_path / "t.csv")
    with pytest.raises(InputError, match="changed while it was read"):
        for _, blocks in sources.read_tables(str(path), Settings().reading, {}):
            next(blocks)
            orders[::-1].to_csv(path, index=False)
            list(blocks)


def test_memory_is_bounded_by_bytes(tmp_path):
    notes = pa.DictionaryArray.from_arrays(np.zeros(700, np.int32), ["lorem ipsum " * 80_000])
    pq.write_table(pa.table({"note": notes}), tmp_path / "t.parquet", store_schema=False)
    before = pa.total_allocated_bytes()
    for _, blocks in sources.read_tables(str(tmp_path / "t.parquet"), Settings().reading, {}):
        held = [(len(block), pa.total_allocated_bytes() - before) for block in blocks]
    rows, sizes = zip(*held, strict=True)
    assert sum(rows) == 700
    assert max(sizes) < notes.dictionary.nbytes * 700 / 3


def test_a_sheet_that_repeats_too_much_text_is_refused(read, tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_SHEET_TEXT_BYTES", 100_000)
    notes = pd.DataFrame({"note": ["lorem ipsum " * 200] * 50})
    notes.to_excel(tmp_path / "t.xlsx", engine="xlsxwriter", index=False)
    with pytest.raises(InputError, match="bytes of text"):
        read(tmp_path / "t.xlsx")
    notes[1:] = "short"
    notes.to_excel(tmp_path / "t.xlsx", engine="xlsxwriter", index=False)
    assert read(tmp_path / "t.xlsx").summary.read == 50


def test_rules_hold_whatever_pandera_is_told(read, orders):
    with config_context(validation_enabled=False, validation_depth=ValidationDepth.SCHEMA_ONLY):
        result = read(orders, columns={"qty": {"max": 7}})
    assert result.summary.rejected == (orders["qty"] > 7).sum() > 0


def test_the_writer_takes_frames_and_tables(orders, tmp_path):
    with ChunkWriter(tmp_path / "t.parquet", rows=120) as writer:
        writer.write(orders[:70])
        writer.write(pa.Table.from_pandas(orders[70:].iloc[:, ::-1]))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), orders)
    assert pq.read_metadata(tmp_path / "t.parquet").num_row_groups == 2
