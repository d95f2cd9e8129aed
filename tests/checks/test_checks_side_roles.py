"""The day of entry and the party's name can be set, and stay out of `result.roles`."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from micad import synthetic
from micad.cli.starter import write_starter
from micad.config import InputError, parse_settings
from micad.data.finding import find_roles
from micad.model.model import numbered
from micad.model.recipes import make_recipe
from micad.reading import conform, infer_columns


@pytest.fixture(scope="module")
def ledger():
    table = synthetic.ledger(600, 0, 0)[0].rename(columns={"vendor": "vendor_name"})
    return table.assign(
        vendor_no=70_000 + 7 * table["vendor_name"].factorize()[0],
        entry_date=table["paid_on"] + pd.Timedelta("2D"),
    )


def roles_of(table, **settings):
    settings = parse_settings({"entity": "vendor_no", **settings})
    columns = infer_columns(table, settings)
    records = numbered(conform(table, columns, settings))
    return find_roles(make_recipe(lambda _: [records], columns, settings))


def test_they_are_found_unless_they_are_set(ledger):
    found = roles_of(ledger)
    assert (found.entity_name, found.entered) == ("vendor_name", "entry_date")
    none = roles_of(ledger, entity_name=False, entered=False)
    assert (none.entity_name, none.entered) == (None, None)
    other = roles_of(ledger, entity_name="category", entered="paid_on")
    assert (other.entity_name, other.entered, other.date) == ("category", "paid_on", "entry_date")
    assert other.as_dict().keys().isdisjoint({"entity_name", "entered"})


def test_a_day_of_entry_must_be_a_date(ledger):
    with pytest.raises(InputError, match="not a column of dates"):
        roles_of(ledger, entered="category")


def test_init_writes_them(ledger, tmp_path):
    ledger.to_csv(tmp_path / "ledger.csv", index=False)
    write_starter(tmp_path / "micad.toml", [str(tmp_path / "ledger.csv")], {})
    text = (tmp_path / "micad.toml").read_text()
    written = tomllib.loads(text)
    assert (written["entity"], written["entered"]) == ("vendor_name", "entry_date")
    assert "# entity_name = false" in text


def test_the_party_is_its_number_where_one_name_hides_many():
    table = synthetic.ledger(3000, 0, 0)[0]
    numbers = table["vendor"].factorize()[0]
    table = table.assign(address_no=(70_000 + 7 * numbers).astype(str))
    assert roles_of(table, entity=None).entity == "vendor"
    redacted = table.assign(vendor=table["vendor"].where(numbers % 5 < 2, "REDACTED"))
    found = roles_of(redacted, entity=None)
    assert (found.entity, found.entity_name) == ("address_no", "vendor")


@pytest.mark.parametrize("name", ["fund", "BusinessUnit", "expense_area"])
def test_the_payers_own_unit_is_no_party(name):
    table = synthetic.ledger(3000, 0, 0)[0]
    codes = "U" + pd.Series(np.random.default_rng(0).zipf(1.5, len(table)) % 60).astype(str)
    table = table[["paid_on", "amount"]]
    assert roles_of(table.assign(holder=codes), entity=None).entity == "holder"
    assert roles_of(table.assign(**{name: codes}), entity=None).entity is None
