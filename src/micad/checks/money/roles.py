"""Finding a ledger's party, amount, date and reference, where the settings do not name them."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from micad.checks.base import Roles
from micad.checks.conventions import find_conventions
from micad.checks.money.book import LARGEST_AMOUNT
from micad.schemas.columns import Column
from micad.schemas.recipe import Recipe

# Patterns for a column's name in lower-case words, the best first.
_AMOUNT_NAMES = (
    r"amount|\bamt|betrag|montant|importe|bedrag|importo|\bvalor|kwota|belopp",
    r"total|gross|\bpaid|payment|spend|\bsum|value|debit",
    r"\bnet\b|price|cost|\bbill|charge|fare|\bfee|salary|wage|\bpay\b",
)
_PARTY_NAMES = (
    r"vendor|supplier|payee|merchant|creditor|beneficiar|provider|\bparty|counterparty|contractor"
    r"|kreditor|lieferant|fournisseur|proveedor|fornitore|fornecedor|leverancier|recipient",
    r"customer|debtor|claimant|employee|cardholder|\bkunde|client",
)
_DATE_NAMES = (r"paid|\bpay|post|trans|book", r"invoic")
_INVOICE_NAME = r"\binv|rechnung|factu|fattura|beleg"
_REFERENCE_NAMES = (_INVOICE_NAME, r"\bref|\bdoc|voucher|receipt|\bbill")
_DETAIL_NAME = r"bank|iban|account|type|group|categ|city|country|address|post ?code|zip|region"
_DUE_NAME = r"\bdue"
_SHORT_CODE = r".{0,24}\d.{0,24}"

_MOST_RECORDS = 20_000  # the newest of the reference, which are looked at; it bounds the time

# The rest were chosen on the tuning tables.
_TRIFLE = 0.05  # of the median amount, which is the default materiality
_MOST_NUMBERS = 3  # in a table that is taken for a ledger by its values alone
_FEWEST_AMOUNTS = 10  # different ones
# Money is written in cents if this share are whole cents, and that share use the last digit.
_WHOLE_CENTS, _LAST_DIGIT_USED = 0.95, 0.2
_AMOUNT_SPREAD = 8  # the ninth decile of money over its first
_FEWEST_PARTIES = 5
# A party that is not named so is one of so many, of whom one in so many have most records.
_MANY_PARTIES, _BUSIEST_ONE_IN = 30, 5
_LEAST_DISTINCT, _LEAST_CODES = 0.3, 0.7  # the shares of an invoice number's column
# A party's own detail changes in under this share of its later records, has at least this share
# of values that no other party has, and has under so many values a party.
_MOST_CHANGES, _LEAST_UNSHARED, _MOST_VALUES_A_PARTY = 0.05, 0.8, 1.25


def find_roles(recipe: Recipe) -> Roles:
    """Return the roles that the settings name, and for a ledger also those found in the data.

    A table is a ledger if it has a party, an amount and a date. In any other, nothing is guessed.
    """
    settings, table = recipe.settings, recipe.reference[-_MOST_RECORDS:]
    numbers = _variables(recipe, "number")
    roles = Roles(
        entity=settings.entity if settings.entity in table else None,
        amount=settings.amount if settings.amount in numbers else None,
        date=settings.date if settings.date in _variables(recipe, "date") else None,
        reference=settings.reference if settings.reference in table else None,
    )
    if settings.method == "calibrated":
        roles = _as_ledger(recipe, table, roles) or roles
        amounts = [name for name in numbers if is_money(name) or name == roles.amount]
        roles.conventions = find_conventions(table, amounts)
    if settings.materiality is not None:
        roles.materiality = settings.materiality
    elif roles.amount:
        roles.materiality = _default_materiality(table[roles.amount])
    return roles


def is_money(name: str) -> bool:
    """Return True if a column's name suggests an amount of money."""
    return _rank(name, _AMOUNT_NAMES) > 0


def names_an_invoice(name: str) -> bool:
    """Return True if a column's name suggests an invoice's own number, and no other reference."""
    return _matches(name, _INVOICE_NAME)


def party_details(recipe: Recipe, roles: Roles) -> list[str]:
    """Return the columns of a ledger that are a party's own, such as its bank account."""
    if not roles.is_ledger:
        return []
    table = recipe.reference[-_MOST_RECORDS:]
    taken = (roles.entity, roles.amount, roles.date, roles.reference)
    names = [column.name for column in recipe.columns if column.name not in taken]
    return [name for name in names if name in table and _is_detail(table, name, str(roles.entity))]


def _is_detail(table: pd.DataFrame, name: str, party: str) -> bool:
    """Return True if a column is constant for each party, and seldom shared between parties."""
    records = table[[party, name]].dropna()
    pairs = records.drop_duplicates()
    parties = pairs[party].nunique()
    seldom_changes = len(pairs) - parties < _MOST_CHANGES * (len(records) - parties)
    seldom_shared = pairs[name].nunique() >= _LEAST_UNSHARED * len(pairs)
    return seldom_changes and seldom_shared and len(pairs) < _MOST_VALUES_A_PARTY * parties


def _variables(recipe: Recipe, kind: str) -> list[str]:
    """Return the names of the variables of one kind, in the table's order."""
    return [
        column.name
        for column in recipe.columns
        if column.role == "variable" and column.kind == kind
    ]


def _as_ledger(recipe: Recipe, table: pd.DataFrame, given: Roles) -> Roles | None:
    """Return the `given` roles with the others found, or None if that makes no ledger."""
    numbers = _variables(recipe, "number")
    amount = given.amount or _find_amount(table, numbers)
    if not amount:
        return None
    by_values = len(numbers) <= _MOST_NUMBERS and _is_in_cents(table[amount])
    roles = replace(
        given,
        entity=given.entity or _find_party(table, _variables(recipe, "category"), by_values),
        amount=amount,
        date=given.date or _find_date(table, _variables(recipe, "date")),
    )
    if not roles.is_ledger:
        return None
    roles.reference = given.reference or _find_reference(recipe, table, roles)
    names = ("entity", "amount", "date", "reference")
    roles.inferred = [role for role in names if getattr(roles, role) and not getattr(given, role)]
    return roles


def _default_materiality(amounts: pd.Series) -> float:
    """Return a small share of the median amount, rounded to one digit."""
    sizes = amounts.abs()
    median = sizes[(sizes > 0) & np.isfinite(sizes)].median()
    return float(f"{_TRIFLE * median:.1g}") if median > 0 else 0.0


def _matches(name: str, pattern: str) -> bool:
    """Return True if a column's name has the pattern, once `InvoiceNo` reads `invoice no`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
    return bool(re.search(pattern, words))


def _rank(name: str, patterns: tuple[str, ...]) -> int:
    """Return how well a name matches: most for the first pattern, 1 for the last, 0 for none."""
    for place, pattern in enumerate(patterns):
        if _matches(name, pattern):
            return len(patterns) - place
    return 0


def _best(merits: dict[str, tuple]) -> str | None:
    """Return the column with the highest merits, compared in their order; None if there is none."""
    return max(merits, key=lambda name: merits[name], default=None)


def _is_mostly_filled(values: pd.Series) -> bool:
    """Return True if more than half of a column has a value."""
    return values.count() > len(values) / 2


def _is_in_cents(values: pd.Series) -> bool:
    """Return True if nearly all values are whole hundredths, and enough need both decimals."""
    cents = values[values.abs() < LARGEST_AMOUNT].to_numpy() * 100
    if not len(cents):
        return False
    are_whole = np.mean(np.abs(cents - cents.round()) < 1e-4) >= _WHOLE_CENTS
    return bool(are_whole and np.mean(cents.round() % 10 != 0) > _LAST_DIGIT_USED)


def _find_amount(table: pd.DataFrame, numbers: list[str]) -> str | None:
    """Return the number that is named as money, or is in cents and spans an order of magnitude."""
    merits: dict[str, tuple] = {}
    for name in numbers:
        values = table[name]
        if values.nunique() < _FEWEST_AMOUNTS or not _is_mostly_filled(values):
            continue
        low, high = values.abs().clip(upper=1e100).quantile([0.1, 0.9])
        looks_like_money = _is_in_cents(values) and high > _AMOUNT_SPREAD * low
        if is_money(name) or looks_like_money:
            merits[name] = (_rank(name, _AMOUNT_NAMES), looks_like_money, high)
    return _best(merits)


def _find_party(table: pd.DataFrame, categories: list[str], by_values: bool) -> str | None:
    """Return the category that is named as a party.

    With `by_values`, one will also do that has very many levels, of which a few have most records.
    """
    merits: dict[str, tuple] = {}
    for name in categories:
        counts = table[name].value_counts()
        if len(counts) < _FEWEST_PARTIES or not _is_mostly_filled(table[name]):
            continue
        # `supplier type` names no party, whereas `supplier account` may.
        names_a_detail = _matches(name, _DETAIL_NAME)
        may_name_a_party = not names_a_detail or "account" in name.lower()
        name_rank = _rank(name, _PARTY_NAMES) if may_name_a_party else 0

        of_the_busiest = counts.iloc[: len(counts) // _BUSIEST_ONE_IN].sum()
        is_skewed = len(counts) >= _MANY_PARTIES and of_the_busiest > counts.sum() / 2
        if name_rank or (by_values and is_skewed and not _rank(name, _REFERENCE_NAMES)):
            merits[name] = (name_rank, not names_a_detail, len(counts))
    return _best(merits)


def _find_date(table: pd.DataFrame, dates: list[str]) -> str | None:
    """Return the date on which a record came in: by its name, or else the latest.

    A due date is the last choice, since it has not come.
    """
    merits: dict[str, tuple] = {
        name: (not _matches(name, _DUE_NAME), _rank(name, _DATE_NAMES), table[name].median())
        for name in dates
        if _is_mostly_filled(table[name])
    }
    return _best(merits)


def _find_reference(recipe: Recipe, table: pd.DataFrame, roles: Roles) -> str | None:
    """Return the column of invoice numbers: short codes with digits in them, that seldom repeat.

    One that never repeats is more likely the ledger's own id, and comes second.
    """
    merits: dict[str, tuple] = {}
    for column in recipe.columns:
        name = column.name
        if name not in table or name in (roles.entity, roles.amount):
            continue
        if not _may_hold_codes(column, table[name]):
            continue
        texts = table[name].dropna().astype("str")
        distinct = texts.nunique() / max(len(table), 1)
        if distinct > _LEAST_DISTINCT and texts.str.fullmatch(_SHORT_CODE).mean() > _LEAST_CODES:
            merits[name] = (_rank(name, _REFERENCE_NAMES), distinct < 1, distinct)
    return _best(merits)


def _may_hold_codes(column: Column, values: pd.Series) -> bool:
    """Return True for text, and for whole numbers that are named as a reference."""
    if column.running_number:
        return False
    if column.kind == "number":
        return _rank(column.name, _REFERENCE_NAMES) > 0 and not (values % 1).any()
    return column.kind in ("id", "category", "text")
