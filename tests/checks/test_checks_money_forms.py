"""However money is written, it is read as the same signed amounts, and gives the same findings."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector
from micad.config import InputError, parse_settings
from micad.config.files import read_settings
from micad.data.money_forms import with_money
from micad.data.money_rates import read_rates
from micad.data.roles import Roles
from micad.flows.inputs import master_list_hashes
from micad.schemas.columns import Column
from micad.schemas.recipe import Recipe

RATES = {"EUR": 1.0, "USD": 0.92, "JPY": 0.0062, "SEK": 0.088}


def bills(rows=600):
    """Synthetic bills of twelve vendors, of which one in forty is a refund."""
    rng = np.random.default_rng(0)
    vendor = rng.integers(0, 12, rows)
    amount = (np.geomspace(100, 3000, 12)[vendor] * rng.lognormal(0, 0.25, rows)).round(2)
    steps = pd.Series(rng.integers(3, 60, rows)).groupby(vendor).cumsum()
    names = np.array([letter * 3 + " Supplies" for letter in "ABCDEFGHIJKL"])
    return pd.DataFrame(
        {
            "vendor": pd.array(names[vendor], dtype="str"),
            "date": pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(rows) // 2, "D"),
            "invoice_no": [f"N-{9000 * v + step}" for v, step in zip(vendor, steps, strict=True)],
            "amount": np.where(np.arange(rows) % 40 == 39, -amount, amount),
        }
    )


def in_currencies(table):
    """The bills in their vendors' currencies, and the rate of each."""
    currency = np.array(list(RATES))[pd.factorize(table["vendor"], sort=True)[0] % len(RATES)]
    rate = pd.Series(currency).map(RATES)
    return table.assign(currency=currency, amount=(table["amount"] / rate).round(2)), rate


def money_of(table, settings=None, **roles):
    kinds = {"f": "number", "M": "date"}
    columns = [
        Column(name=name, kind=kinds.get(values.dtype.kind, "category"), role="variable")
        for name, values in table.items()
    ]
    recipe = Recipe(columns, parse_settings(settings or {}), table, len(table))
    return with_money(Roles(entity="vendor", date="date", **roles), recipe).money


def in_form(table, form):
    """The table with its money written in another way, and the roles that name that."""
    amount, bare = table["amount"], table.drop(columns="amount")
    sides = {"debit": "debit", "credit": "credit"}
    return {
        "negative": (table.assign(amount=-amount), {"amount": "amount"}),
        "marked": (
            table.assign(amount=amount.abs(), side=np.where(amount > 0, "H", "S")),
            {"amount": "amount"},
        ),
        "sides": (bare.assign(debit=(-amount).clip(lower=0), credit=amount.clip(lower=0)), sides),
        "signed sides": (bare.assign(debit=amount[amount > 0], credit=amount[amount < 0]), sides),
    }[form]


FORMS = ["negative", "marked", "sides", "signed sides"]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_plain_amounts(form):
    table, roles = in_form(bills(), form)
    assert money_of(table, **roles).of(table).base == pytest.approx(bills()["amount"])


def test_a_journals_debits_are_positive_though_its_parties_are_credited():
    table, roles = in_form(bills(), "sides")
    money = money_of(table, record="journal line", **roles)
    assert money.signed(table) == pytest.approx(-bills()["amount"])
    assert money.paid(table).signed == pytest.approx(bills()["amount"])


def test_a_kind_of_card_is_no_sign():
    table = bills().assign(card_type=["Debit", "Credit"] * 300)
    assert money_of(table, amount="amount").sign is None


@pytest.mark.parametrize("given", ["amount", "value"])
def test_the_converted_column_is_told_from_the_original(given):
    table, _ = in_currencies(bills())
    table["value"] = bills()["amount"]
    money = money_of(table, amount=given, currency="currency")
    assert (money.amount, money.converted, money.base_currency) == ("amount", "value", "EUR")


@pytest.mark.parametrize("power", [1, -1])
def test_a_rate_column_is_applied_the_right_way(power):
    table, rate = in_currencies(bills())
    table["fx"] = rate**power
    money = money_of(table, amount="amount", currency="currency")
    assert money.of(table).base == pytest.approx(bills()["amount"], abs=0.01)


def test_a_gross_amount_is_no_conversion():
    table, _ = in_currencies(bills())
    money = money_of(
        table.assign(gross=table["amount"] * 1.2), amount="amount", currency="currency"
    )
    assert np.isnan(money.of(table).base).sum() == (table["currency"] != money.base_currency).sum()


def test_the_users_rates_hold_from_their_dates(tmp_path):
    (tmp_path / "micad.toml").write_text('base_currency = "eur"\nrates = "rates.csv"')
    (tmp_path / "rates.csv").write_text(
        "currency,rate,date\nusd,0.5,2025-06-01\nUSD,0.9,2025-02-01"
    )
    settings = read_settings(tmp_path / "micad.toml")
    table, _ = in_currencies(bills())
    rate = money_of(table, settings.given(), amount="amount", currency="currency").of(table).rate
    in_dollars = table["currency"] == "USD"
    assert (rate == np.where(table["date"] < "2025-06-01", 0.9, 0.5))[in_dollars].all()

    before = master_list_hashes(settings)
    (tmp_path / "rates.csv").write_text("currency,rate\nUSD,much")
    assert master_list_hashes(settings) != before
    with pytest.raises(InputError, match=r"'much' in .* is not a rate"):
        read_rates(settings.rates)


def with_faults(table):
    """The bills with two tenfold amounts, and one paid again."""
    table = table.copy()
    table.loc[[101, 402], "amount"] *= 10
    again = table.loc[[table["amount"][200:300].idxmax()]]
    return pd.concat(
        [table, again.assign(date=again["date"] + pd.Timedelta(days=9))], ignore_index=True
    )


def stakes_of(result):
    """The money at stake by row, in the order of the queue."""
    rows = [rows[0] for rows in result.cases["rows"]]
    return result.findings.groupby("row")["at_stake"].max().reindex(rows)


@pytest.fixture(scope="module")
def plain_stakes():
    stakes = stakes_of(Detector().fit_score(with_faults(bills())))
    assert {101, 402, 600} <= set(stakes.index)
    return stakes[[101, 402, 600]]


@pytest.mark.parametrize("form", [*FORMS, "converted", "rates"])
def test_each_form_gives_the_findings_of_plain_amounts(form, plain_stakes, tmp_path):
    table, settings = with_faults(bills()), {}
    if form in FORMS:
        table, _ = in_form(table, form)
    elif form == "converted":
        table = in_currencies(table)[0].assign(amount_eur=table["amount"])
    else:
        table, settings = in_currencies(table)[0], {"rates": str(tmp_path / "rates.csv")}
        pd.DataFrame({"currency": list(RATES), "rate": RATES.values()}).to_csv(
            settings["rates"], index=False
        )
    stakes = stakes_of(Detector(settings=settings).fit_score(table))
    assert set(stakes.index[:3]) == {101, 402, 600}
    assert len(stakes) <= 5
    assert stakes[plain_stakes.index].to_numpy() == pytest.approx(plain_stakes, rel=0.1)


def test_without_rates_currencies_are_neither_added_nor_ranked_by_their_numbers():
    table, _ = in_currencies(with_faults(bills()))
    result = Detector(settings={"base_currency": "EUR"}).fit_score(table)
    stakes = stakes_of(result)
    assert (stakes.notna() == (table["currency"][stakes.index] == "EUR")).all()
    assert any("no rate for JPY, SEK, USD" in note for note in result.notes)

    table.loc[table["currency"] == table["currency"][600], "amount"] *= 1000
    rescaled = Detector(settings={"base_currency": "EUR"}).fit_score(table)
    assert stakes_of(rescaled).index.tolist() == stakes.index.tolist()
    assert rescaled.rows["score"].nlargest(3).index.equals(result.rows["score"].nlargest(3).index)


def test_a_wrong_rate_and_a_wrong_currency_are_findings():
    table = in_currencies(bills())[0].assign(amount_eur=bills()["amount"])
    first, second = table.index[table["currency"] == "SEK"][[20, 60]]
    table.loc[first, "amount_eur"] *= 2
    table.loc[second, "currency"] = "USD"
    found = Detector().fit_score(table).findings.query("check == 'currency'")
    messages = found.groupby("row")["message"].agg(" ".join)
    assert set(messages.index) == {first, second}
    assert "SEK was converted at 0.176; expected about 0.088" in messages[first]
    assert "that of SEK" in messages[second]
    assert "unusual currency" in messages[second]


def test_a_party_is_shown_by_name_and_a_blank_is_no_party():
    table = with_faults(bills())
    table["vendor_id"] = "V" + table["vendor"].map(lambda name: ord(name[0])).astype("str")
    unknown = table.index % 150 == 3
    table.loc[unknown, ["vendor", "vendor_id"]] = None
    table.loc[303, "amount"] *= 100
    result = Detector(settings={"entity": "vendor_id"}).fit_score(table)
    messages = result.findings.query("check in ('amount', 'duplicate')").set_index("row")["message"]
    assert table["vendor"][600] in messages[600]
    assert table["vendor"][101] in messages[101]
    assert "of the ledger" in messages[303]


def test_a_base_currency_that_cannot_be_followed_is_noted():
    table = in_currencies(bills())[0].assign(amount_eur=bills()["amount"])
    notes = Detector(settings={"base_currency": "USD"}).fit_score(table).notes
    assert any(note.startswith("Money is in EUR") for note in notes)
