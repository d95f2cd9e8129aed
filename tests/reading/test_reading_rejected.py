"""Rejected rows read back as records, and the fields that old stored files lack."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from micad.config import parse_settings
from micad.reading import ingest
from micad.reading.rejected import read_rejected
from micad.schemas.columns import CAUSE, CAUSE_COLUMN, ROW, Column

RULES = {"qty": {"max": 10}, "amount": {"min": 0}}


@pytest.fixture
def faulty_orders(orders):
    """CSV in which rows 3 and 5 break rules, row 200 is ragged and row 201 holds totals."""
    orders.loc[[3, 5], "qty"] = 50
    orders.loc[5, "amount"] = -1
    return orders.to_csv(index=False) + "A1,East,desk,2025-01-01,1,2,3\nTotal,,,,1,2\n"


def assert_causes(rejected):
    assert rejected[ROW].tolist() == [3, 5, 200]
    assert rejected[CAUSE_COLUMN].fillna("").tolist() == ["qty", "amount", ""]
    assert rejected["qty"].tolist() == [50, 50, 1]


def test_rejected_rows_name_the_column_at_fault_and_leave_totals_out(read, faulty_orders, tmp_path):
    result = read(faulty_orders, columns=RULES)
    assert result.rejected["row"].tolist() == [3, 5, 200, 201]
    rejected = read_rejected(tmp_path / "rejected.parquet", result.columns)
    assert_causes(rejected)
    assert rejected[CAUSE].tolist() == result.rejected["reason"][:3].tolist()


def test_a_file_of_an_old_format_is_read_alike(read, faulty_orders, tmp_path):
    result = read(faulty_orders, columns=RULES)
    table = pq.read_table(tmp_path / "rejected.parquet")
    pq.write_table(pa.table(table.columns, table.column_names), tmp_path / "old.parquet")
    assert b"micad.reasons" in pq.read_metadata(tmp_path / "rejected.parquet").metadata
    assert b"micad.reasons" not in pq.read_metadata(tmp_path / "old.parquet").metadata
    pd.testing.assert_frame_equal(
        read_rejected(tmp_path / "old.parquet", result.columns),
        read_rejected(tmp_path / "rejected.parquet", result.columns),
    )


def test_the_fields_come_back_from_workers(orders, faulty_orders, tmp_path):
    folder = tmp_path / "orders"
    folder.mkdir()
    (folder / "1.csv").write_text(faulty_orders)
    orders[10:].to_csv(folder / "2.csv", index=False)
    paths = tmp_path / "records", tmp_path / "rejected.parquet"
    settings = parse_settings({"columns": RULES})
    summary = ingest([folder], settings, *paths, spread=lambda jobs: (job() for job in jobs))
    assert b"micad.reasons" in pq.read_metadata(tmp_path / "rejected.parquet").metadata
    assert_causes(read_rejected(tmp_path / "rejected.parquet", summary.columns))


def test_no_rejected_row_gives_an_empty_table(read, orders, tmp_path):
    result = read(orders)
    rejected = read_rejected(tmp_path / "rejected.parquet", result.columns)
    assert rejected.empty
    assert {ROW, CAUSE, CAUSE_COLUMN, "amount"} <= set(rejected)


def test_a_running_number_is_a_field_also_in_a_column_of_an_old_format(read, orders):
    columns = read(orders.assign(line=range(200))).columns
    assert [column.name for column in columns if column.running_number] == ["line"]
    stored = columns[-1].model_dump(exclude={"running_number"})
    assert Column.model_validate(stored) == columns[-1]
