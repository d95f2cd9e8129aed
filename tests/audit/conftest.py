"""Small books in which each named test has hits that are known."""

from types import SimpleNamespace

import pandas as pd
import pytest

from micad import synthetic

SETTINGS = """
id = "payment_id"
user = "clerk"
entered = "entered_on"
holidays = "GB-ENG"
approval_limits = [70000]
"""


@pytest.fixture(scope="session")
def audited(tmp_path_factory, run_stages):
    folder, (table, _) = tmp_path_factory.mktemp("audited"), synthetic.ledger(1500, 3, 0)
    table["entered_on"], table["clerk"] = table["paid_on"], ["ann", "bob"] * 750
    table["memo"] = "goods"
    table.loc[101, table.columns[1:]] = table.loc[100, table.columns[1:]]
    table.loc[200, "amount"] = 83_000.0
    table.loc[300, "amount"] = 69_500.5
    table.loc[400, "entered_on"] += pd.Timedelta(days=42)
    table.loc[500, "clerk"] = "eve"
    table.loc[600, "memo"] = '=HYPERLINK("x") Urgent gift'
    table.loc[601, "memo"] = "contest of giftware"
    table.loc[1400, "vendor"] = "Newcomer <b>Ltd"
    table = table.drop([700, 701, 702]).reset_index(drop=True)
    text = table.to_csv(index=False) + "too,many,cells,in,this,row,1,2,3,4,5,6,7\n"
    (folder / "books.csv").write_text(text)
    (folder / "micad.toml").write_text(SETTINGS)
    run = run_stages(folder / "out", "run", folder / "books.csv", config=folder / "micad.toml")
    return SimpleNamespace(folder=folder, table=table, run=run, settings=SETTINGS)
