"""Finding what a record is and what its columns mean, on synthetic tables."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector, synthetic
from micad.config import InputError, parse_settings
from micad.data.finding import find_roles
from micad.model.model import numbered
from micad.model.recipes import make_recipe
from micad.reading import conform, infer_columns
from micad.wording.notes import opening_sentence

TREES = ["Alder", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Maple", "Rowan", "Thorn", "Willow"]
ROWS = 600


def recipe_of(table, **settings):
    settings = parse_settings(settings)
    columns = infer_columns(table, settings)
    records = numbered(conform(table, columns, settings))
    return make_recipe(lambda _: [records], columns, settings)


def roles_of(table, **settings):
    return find_roles(recipe_of(table, **settings))


def taken(table, **settings):
    return {role: name for role, name in roles_of(table, **settings).as_dict().items() if name}


def days(rng, count):
    return pd.Timestamp("2025-01-01") + pd.to_timedelta(np.sort(rng.integers(0, 300, count)), "D")


@pytest.fixture
def bills():
    rng = np.random.default_rng(0)
    vendors = rng.integers(0, len(TREES), ROWS)
    return pd.DataFrame(
        {
            "vendor": np.array(TREES)[vendors],
            "date": days(rng, ROWS),
            "invoice_no": [f"INV-{1000 + 7 * row}" for row in range(ROWS)],
            "amount": rng.lognormal(6, 1, ROWS).round(2),
        }
    )


@pytest.fixture
def lines():
    """Invoice lines under names that say nothing."""
    rng = np.random.default_rng(1)
    invoices = np.sort(rng.integers(0, 200, ROWS))
    items = rng.integers(0, 25, ROWS)
    prices = rng.lognormal(3, 1, 25).round(2)[items]
    counts = rng.integers(1, 30, ROWS)
    return pd.DataFrame(
        {
            "a": [f"X{number:04}" for number in invoices],
            "b": [f"{TREES[number % 10]} GmbH" for number in invoices],
            "c": days(rng, 200)[invoices],
            "d": [f"thing {item}" for item in items],
            "e": prices,
            "f": counts,
            "g": (prices * counts).round(2),
        }
    )


@pytest.fixture
def journal(bills):
    """Three lines for each bill, in the fields of the French FEC."""
    rows = []
    for bill in bills[:200].itertuples():
        net, party = round(bill.amount / 1.2, 2), f"F{TREES.index(bill.vendor):03}"
        entry = (bill.Index + 1, bill.date, bill.invoice_no, bill.date + pd.Timedelta(days=3))
        rows.append((*entry, 606000 + bill.Index % 4, None, None, net, 0))
        rows.append((*entry, 445660, None, None, round(bill.amount - net, 2), 0))
        rows.append((*entry, 401000, party, bill.vendor, 0, bill.amount))
    names = "EcritureNum EcritureDate PieceRef ValidDate CompteNum CompAuxNum CompAuxLib"
    return pd.DataFrame(rows, columns=[*names.split(), "Debit", "Credit"])


def test_invoice_lines_are_understood_without_names(lines):
    assert taken(lines) == {
        "record": "invoice line",
        **{"document": "a", "entity": "b", "date": "c", "item": "d"},
        **{"unit_price": "e", "quantity": "f", "amount": "g"},
    }


def test_a_unit_price_is_not_the_amount(lines):
    roles = roles_of(lines.drop(columns="g").rename(columns={"e": "Prix", "f": "Quantité"}))
    assert (roles.amount, roles.quantity, roles.unit_price) == (None, "Quantité", "Prix")


def test_a_price_that_grows_with_the_quantity_is_the_amount(lines):
    roles = roles_of(lines.drop(columns="e").rename(columns={"g": "Price", "f": "Amount"}))
    assert (roles.amount, roles.quantity, roles.unit_price) == ("Price", "Amount", None)


def test_a_lines_total_is_told_from_a_price_within_each_item(lines):
    counts = np.where(lines.index % 20, 1, 2)
    orders = lines[["a", "d"]].assign(quantity=counts, price=lines["e"] * counts)
    orders.loc[lines["e"] > lines["e"].median(), ["quantity", "price"]] = lines.assign(
        quantity=1, price=lines["e"]
    )
    assert roles_of(orders.rename(columns={"a": "order", "d": "item"})).amount == "price"


def test_the_makers_of_items_are_not_the_party(lines):
    makers = lines["d"].map(lambda item: TREES[int(item.split()[1]) % 10])
    assert (
        roles_of(lines.assign(vendor=makers).rename(columns={"b": "customer"})).entity == "customer"
    )


def test_a_french_journal(journal):
    roles = roles_of(journal)
    assert taken(journal) == {
        "record": "journal line",
        **{"document": "EcritureNum", "date": "EcritureDate", "reference": "PieceRef"},
        **{"account": "CompteNum", "entity": "CompAuxNum"},
        **{"debit": "Debit", "credit": "Credit", "amount": "Credit"},
    }
    assert (roles.entity_name, roles.entered) == ("CompAuxLib", "ValidDate")


def test_entries_that_balance_show_a_journal_without_names(journal):
    table = journal[["PieceRef", "EcritureDate", "Debit", "Credit"]].set_axis(list("abcd"), axis=1)
    roles = roles_of(table)
    assert (roles.record, roles.document, roles.debit, roles.credit) == ("journal line", *"acd")


def test_saps_fields_with_the_side_in_a_column_of_its_own(journal):
    table = pd.DataFrame(
        {
            "BELNR": journal["EcritureNum"] + 5000,
            "BUDAT": journal["EcritureDate"],
            "CPUDT": journal["ValidDate"],
            "HKONT": journal["CompteNum"],
            "SHKZG": np.where(journal["Debit"] > 0, "S", "H"),
            "WRBTR": journal["Debit"] + journal["Credit"],
            "WAERS": "EUR",
            "USNAM": np.array(TREES)[journal["EcritureNum"] % 3],
        }
    )
    assert taken(table) == {
        "record": "journal line",
        **{"document": "BELNR", "date": "BUDAT", "account": "HKONT"},
        **{"amount": "WRBTR", "currency": "WAERS", "user": "USNAM"},
    }


def test_the_personal_accounts_of_a_datev_batch_are_its_parties(bills):
    vendors = bills["vendor"].map(TREES.index)
    table = bills.drop(columns="vendor").set_axis(["Belegdatum", "Belegfeld 1", "Umsatz"], axis=1)
    roles = roles_of(table.assign(Konto=70001 + vendors, Gegenkonto=4900 + vendors % 3))
    assert (roles.entity, roles.account, roles.reference) == ("Konto", "Gegenkonto", "Belegfeld 1")


def test_the_amount_is_the_total_of_its_parts(bills):
    extra = (bills["amount"][::-1].to_numpy() / 3).round(2)
    table = bills.assign(extra=np.where(bills.index % 2, extra, np.nan))
    table["z"] = (table["amount"] + table["extra"].fillna(0)).round(2)
    assert roles_of(table).amount == "z"


def test_a_total_may_have_one_part_in_each_record(bills):
    is_special = bills.index % 4 == 0
    table = bills.assign(
        amount=bills["amount"].mask(is_special),
        special=bills["amount"].where(is_special),
        total=bills["amount"],
    )
    assert roles_of(table).amount == "total"


def test_an_exchange_rate_is_no_price(bills):
    currency = np.array(["EUR", "USD", "SEK"])[bills.index % 3]
    factor = pd.Series(currency).map({"EUR": 1, "USD": 0.92, "SEK": 0.088})
    table = bills.assign(x=currency, y=factor, amount_eur=(bills["amount"] * factor).round(2))
    roles = roles_of(table)
    assert (roles.amount, roles.currency, roles.quantity) == ("amount", "x", None)


def test_identifiers_periods_and_copies_are_no_quantities(bills):
    entries = bills.index // 2 + 100
    table = bills.assign(
        JENumber=entries, JEIdentifier=entries, FiscalYear=2025 + bills.index // 400
    )
    columns = {column.name: column for column in recipe_of(table).columns}
    assert columns["JENumber"].kind == "category"
    assert columns["JEIdentifier"].note == "repeats 'JENumber'"
    assert columns["FiscalYear"].role == "left out"


@pytest.mark.parametrize("form", ["2025-{}", "FY2025 P{}", "Q{} 2025"])
def test_a_period_is_known_by_how_it_is_written(bills, form):
    steps = 12 + bills.index % 3 if form == "2025-{}" else 1 + bills.index % 4
    table = bills.assign(x=[form.format(step) for step in steps])
    assert {column.name: column.note for column in recipe_of(table).columns}["x"] == "a period"


def test_settings_come_first_and_false_means_none(lines):
    roles = roles_of(lines, document=False, entity="d", user="b", ignore=["b"])
    assert (roles.document, roles.entity, roles.user, roles.item) == (None, "d", "b", None)
    assert "entity" not in roles.inferred and "amount" in roles.inferred


def test_a_quantity_must_be_numbers(lines):
    with pytest.raises(InputError, match="quantity 'b' is not a column of numbers"):
        roles_of(lines, quantity="b")


def test_a_price_list_is_no_ledger(bills):
    houses = bills[["date"]].assign(price=bills["amount"].round() * 100, rooms=bills.index % 5)
    assert taken(houses) == {"record": "other"}


@pytest.mark.parametrize("name", ["amount", "Výdaj v CZK", "Monto", "Сумма", "支付金额"])
def test_a_table_of_little_but_money_needs_no_party_or_date(bills, name):
    budget = pd.DataFrame({"purpose": bills["vendor"], name: bills["amount"]})
    assert taken(budget) == {"record": "payment", "amount": name}


def test_a_total_of_anything_or_an_amount_among_measures_makes_no_ledger(bills):
    table = pd.DataFrame({"tree": bills["vendor"], "total": bills["amount"]})
    assert taken(table) == {"record": "other"}
    loans = bills[["amount"]].assign(age=20 + bills.index % 47, months=6 + bills.index % 31)
    assert taken(loans) == {"record": "other"}


@pytest.mark.parametrize(
    ("amount", "kind", "record"),
    [("total earnings", "job title", "payroll"), ("claim amount", "category", "claim")],
)
def test_pay_and_claims_have_a_kind_of_cost_for_an_account(bills, amount, kind, record):
    roles = roles_of(pd.DataFrame({kind: bills["vendor"], amount: bills["amount"]}))
    assert (roles.record, roles.account) == (record, kind)


@pytest.mark.parametrize("name", ["Toegekend (EUR)", "x €", "xUSD"])
def test_a_currency_in_a_name_shows_money(bills, name):
    table = bills[["vendor"]].assign(**{name: bills["amount"].round(), "pen": bills.index * 3 % 97})
    assert roles_of(table).amount == name


def test_a_list_of_pay_in_a_currency_is_a_payroll(bills):
    table = pd.DataFrame({"Organismo": bills["vendor"], "Retribución (€)": bills["amount"]})
    assert roles_of(table.assign(Año=2024 + bills.index % 2)).record == "payroll"


def test_a_due_date_is_known_by_its_terms(lines):
    terms = pd.to_timedelta(np.where(lines.index % 3, 30, 14), "D")
    assert roles_of(lines.assign(h=lines["c"] + terms)).date == "c"


def test_a_planned_day_and_the_time_of_the_extract_are_not_the_date(bills):
    later = bills["date"] + pd.to_timedelta(bills.index % 9, "D")
    assert roles_of(bills.assign(expected_payment=later)).date == "date"
    assert roles_of(bills.rename(columns={"date": "loaded_at"})).date is None


def test_the_opening_sentence(bills):
    assert opening_sentence(roles_of(bills).as_dict()) == (
        "Each record is a payment, to the party 'vendor', with 'amount' as the amount, "
        "'date' as the date and 'invoice_no' as the invoice number."
    )


def test_a_result_has_the_roles_and_says_what_is_missing(bills):
    result = Detector().fit_score(bills[:100].drop(columns="vendor"))
    assert (result.roles["amount"], result.roles["entity"]) == ("amount", None)
    assert result.notes[0].startswith("Each record is a payment")
    assert "there is no party" in result.notes[1]


def test_a_plain_table_is_not_nagged():
    result = Detector().fit_score(synthetic.claims(100)[0][["age", "days", "injury"]])
    assert result.notes == [opening_sentence({})]
