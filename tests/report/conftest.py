"""A few finished runs on synthetic tables, which the report's tests share."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

MARKUP = "<script>document.title='run'</script><img src=x onerror=alert(1)>"
HOSTILE = [MARKUP, "=1+1", "![x](y)", "[bold]x|y\x1b[31m", "<r>&</r>", "http://localhost/x"]


def _orders(rows, seed):
    random = np.random.default_rng(seed)
    product = random.integers(0, 3, rows)
    units = random.integers(5, 40, rows)
    net = (units * np.array([4, 20, 55])[product] * random.lognormal(0, 0.05, rows)).round(2)
    post = random.uniform(3, 9, rows).round(2)
    return pd.DataFrame(
        {
            "order": [f"{k:020}" for k in range(rows)],
            "product": np.array(["twine", "canvas", "lantern"])[product],
            "units": units,
            "net": net,
            "post": post,
            "total": (net + post).round(2),
            "day": pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 300, rows), "D"),
        }
    )


def _finished(run, table):
    scores = pd.read_parquet(run.folder / "scores.parquet").set_index("row")
    out = run.folder.parent.parent
    summary = run.summary()
    scored = [case for case in summary.queue if case.row in scores.index]  # less rejected rows
    return SimpleNamespace(
        run=run, out=out, table=table, scores=scores, summary=summary, scored=scored
    )


@pytest.fixture(scope="session")
def orders(tmp_path_factory, run_stages):
    """Rows 0 to 15 have a wrong total and 16 to 19 a wrong net. Row 30 is rejected."""
    folder, table = tmp_path_factory.mktemp("orders"), _orders(1000, 0)
    table.loc[:15, "total"] = (table["total"] * np.resize([10, 0.1], 1000)).round(2)
    table.loc[16:19, "net"] *= 100
    table["fraud"] = np.where(table.index < 20, "yes", "no")
    table.loc[900:, "fraud"] = None
    table.loc[41, "order"] = table["order"][40]
    table.loc[30, "units"] = -7
    table.to_csv(folder / "orders.csv", index=False)
    options = {"id": "order", "amount": "total", "label": "fraud", "review_budget": 18}
    options["columns"] = {"units": {"min": 0}}
    run = run_stages(
        folder / "out", "run", folder / "orders.csv", detectors={"boxplot": {}}, **options
    )
    return _finished(run, table)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory, run_stages):
    """The first rows are flagged, and have markup for ids. So have the columns' names."""
    folder, table = tmp_path_factory.mktemp("hostile"), _orders(400, 1).drop(columns="day")
    table.loc[: len(HOSTILE) - 1, "total"] *= 50
    table.loc[: len(HOSTILE) - 1, "order"] = HOSTILE
    table["product"] = table["product"].map({"twine": "=1+1", "canvas": "<i>", "lantern": "[red]"})
    names = {"order": "key", "units": "Verdict", "net": "score", "total": "<u>![x](y)</script>"}
    table = table.rename(columns=names)
    table.to_parquet(folder / "<b>.parquet")
    return _finished(run_stages(folder / "out", "run", folder / "<b>.parquet", id="key"), table)


@pytest.fixture(scope="session")
def nights(tmp_path_factory, run_stages):
    """Batches with no id column: a few ordinary records, then a feed with `net` in cents."""
    folder, found = tmp_path_factory.mktemp("nights"), {}
    tables = {
        name: _orders(rows, seed)[["product", "units", "net"]]
        for name, rows, seed in (("history", 800, 2), ("quiet", 200, 3), ("cents", 200, 4))
    }
    quiet = tables["quiet"]
    price = quiet["product"].map({"twine": 4, "canvas": 20, "lantern": 55})
    tables["quiet"] = quiet.assign(net=quiet["units"] * price)[quiet["units"].between(8, 36)]
    tables["cents"]["net"] *= 100
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
        kind = "train" if name == "history" else "score"
        run = run_stages(folder / "out", kind, folder / f"{name}.csv", amount="net")
        found[name] = run if kind == "train" else _finished(run, table)
    return SimpleNamespace(**found)
