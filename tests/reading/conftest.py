"""A reader for tables that a test writes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

from micad.config import parse_settings
from micad.reading import Ingested, ingest
from micad.schemas.columns import WRITTEN, Column


@dataclass
class Result:
    summary: Ingested
    records: pd.DataFrame
    rejected: pd.DataFrame
    whole: pd.DataFrame  # the records with their text as written

    @property
    def columns(self) -> list[Column]:
        return self.summary.columns

    def assert_holds(self, table: pd.DataFrame) -> None:
        values = self.records.drop(columns="__row__")
        pd.testing.assert_frame_equal(values, table, check_exact=True)

    @property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    @property
    def roles(self) -> dict[str, str]:
        return {column.name: column.role for column in self.columns}


@pytest.fixture
def read(tmp_path: Path) -> Callable[..., Result]:
    """Ingest CSV text, bytes, DataFrames, paths or URLs, with settings as keywords."""

    def source(table: Any, place: int) -> str:
        if isinstance(table, Path) or (isinstance(table, str) and "://" in table):
            return str(table)
        if isinstance(table, pd.DataFrame):
            table.to_parquet(path := tmp_path / f"table{place}.parquet")
        else:
            path = tmp_path / f"table{place}.csv"
            path.write_bytes(table if isinstance(table, bytes) else table.encode())
        return str(path)

    def run(*tables: Any, stored: Sequence[Column] | None = None, **settings: Any) -> Result:
        records, rejected = tmp_path / "records.parquet", tmp_path / "rejected.parquet"
        sources = [source(table, place) for place, table in enumerate(tables)]
        summary = ingest(sources, parse_settings(settings), records, rejected, columns=stored)
        whole = pd.read_parquet(records)
        values = whole.loc[:, ~whole.columns.str.startswith(WRITTEN)]
        result = Result(summary, values, pd.read_parquet(rejected), whole)
        assert (summary.accepted, summary.rejected) == (len(result.records), len(result.rejected))
        assert sorted([*result.records["__row__"], *result.rejected["row"]]) == [
            *range(summary.read)
        ]
        return result

    return run


@pytest.fixture
def claims() -> pd.DataFrame:
    """Forty synthetic claims, typed as records are."""
    rows = range(40)
    return pd.DataFrame(
        {
            "claim_id": [f"{7 * row:05}" for row in rows],
            "town": [("Zürich", "Orléans", "Malmö", "NA")[row % 4] for row in rows],
            "bill": [round(90.25 + 97.13 * (row * 17 % 41), 2) for row in rows],
            "days": [float(row * 7 % 9) for row in rows],
            "paid": pd.date_range("2026-01-01", periods=40, unit="us"),
        }
    )


@pytest.fixture
def orders() -> pd.DataFrame:
    """Two hundred synthetic orders, typed as records are."""
    random, count = np.random.default_rng(0), 200
    qty, price = random.integers(1, 9, count) * 1.0, random.lognormal(5, 0.6, count).round(2)
    days = pd.to_timedelta(random.integers(360, size=count), "D")
    return pd.DataFrame(
        {
            "order_id": [f"A{1000 + row}" for row in range(count)],
            "region": np.repeat(["East", "North", "South", "West"], count // 4),
            "item": random.choice(["desk", "chair", "lamp"], count),
            "ordered": (pd.Timestamp("2025-01-01") + days).as_unit("us"),
            "qty": qty,
            "amount": (qty * price).round(2),
        }
    )
