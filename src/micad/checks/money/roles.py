"""Finding a ledger's party, amount, date and reference, where the settings do not name them."""

import re

import numpy as np
import pandas as pd

from micad.checks.base import Roles
from micad.checks.conventions import find_conventions
from micad.reading.kinds import RUNNING
from micad.schemas.recipe import Recipe

# Patterns for a name in lower-case words, best first.
_AMOUNTS = (
    r"amount|\bamt|betrag|montant|importe|bedrag|importo|\bvalor|kwota|belopp",
    r"total|gross|\bpaid|payment|spend|\bsum|value|debit",
    r"\bnet\b|price|cost|\bbill|charge|fare|\bfee|salary|wage|\bpay\b",
)
_PARTIES = (
    r"vendor|supplier|payee|merchant|creditor|beneficiar|provider|\bparty|counterparty|contractor"
    r"|kreditor|lieferant|fournisseur|proveedor|fornitore|fornecedor|leverancier|recipient",
    r"customer|debtor|claimant|employee|cardholder|\bkunde|client",
)
_DATES = (r"paid|\bpay|post|trans|book", r"invoic")
_REFERENCES = (r"\binv|rechnung|factu|fattura|beleg", r"\bref|\bdoc|voucher|receipt|\bbill")
_NO_PARTY = r"bank|iban|account|type|group|categ|city|country|address|post ?code|zip|region"

_FEWEST_PARTIES = 5
_MOST_NUMBERS = 3  # in a table that is taken for a ledger by its values alone
_TRIFLE = 0.05  # of the median amount


def find_roles(recipe: Recipe) -> Roles:
    """A table is a ledger if it has a party, an amount and a date. Otherwise nothing is guessed."""
    settings, table = recipe.settings, recipe.reference[-20_000:]
    kinds = {c.name: c.kind for c in recipe.columns if c.role == "variable"}
    numbers, dates = ([name for name in kinds if kinds[name] == k] for k in ("number", "date"))
    given = Roles(
        settings.entity if settings.entity in table else None,
        settings.amount if settings.amount in numbers else None,
        settings.date if settings.date in dates else None,
        settings.reference if settings.reference in table else None,
    )
    amount = given.amount or _amount(table, numbers)
    by_values = amount and len(numbers) <= _MOST_NUMBERS and _in_cents(table[amount]) > 0.2
    categories = [name for name in kinds if kinds[name] == "category"]
    roles = Roles(
        given.entity or _party(table, categories, by_values=bool(by_values)),
        amount,
        given.date or _date(table, dates),
    )
    if roles.is_ledger and settings.method == "calibrated":
        roles.reference = given.reference or _reference(recipe, table, roles)
        keys = ("entity", "amount", "date", "reference")
        roles.found = [key for key in keys if getattr(roles, key) and not getattr(given, key)]
    else:
        roles = given
    if settings.method == "calibrated":
        amounts = [name for name in numbers if is_money(name) or name == roles.amount]
        roles.conventions = find_conventions(table, amounts)
    if roles.amount:
        sizes = table[roles.amount].abs()
        typical = sizes[(sizes > 0) & np.isfinite(sizes)].median()
        roles.materiality = float(f"{_TRIFLE * typical:.1g}") if typical > 0 else 0.0
    if settings.materiality is not None:
        roles.materiality = settings.materiality
    return roles


def is_money(name: str) -> bool:
    return _rank(name, _AMOUNTS) > 0


def names_an_invoice(name: str) -> bool:
    return _rank(name, _REFERENCES) == len(_REFERENCES)


def party_details(recipe: Recipe, roles: Roles) -> list[str]:
    """Return the columns that are a party's own: constant for it, and seldom shared."""
    if not roles.is_ledger:
        return []
    table, found = recipe.reference[-20_000:], []
    taken = (roles.entity, roles.amount, roles.date, roles.reference)
    for name in (c.name for c in recipe.columns if c.name in table and c.name not in taken):
        pairs = table[[roles.entity, name]].dropna()
        distinct = pairs.drop_duplicates()
        parties = distinct[roles.entity].nunique()
        constant = len(distinct) - parties < 0.05 * (len(pairs) - parties)
        if (
            constant
            and 0.8 * len(distinct) <= distinct[name].nunique()
            and len(distinct) < 1.25 * parties
        ):
            found.append(name)
    return found


def _rank(name: str, patterns: tuple[str, ...]) -> int:
    """Higher for an earlier pattern, and 0 where none is in the name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
    return next((len(patterns) - k for k, each in enumerate(patterns) if re.search(each, words)), 0)


def _in_cents(values: pd.Series) -> float:
    """The share of values with a fraction, if those are all hundredths."""
    cents = values[values.abs() < 1e12].to_numpy() * 100
    if not len(cents) or np.mean(np.abs(cents - cents.round()) < 1e-4) < 0.95:
        return 0.0
    return float(np.mean(cents.round() % 10 != 0))


def _amount(table: pd.DataFrame, numbers: list[str]) -> str | None:
    """Money is named so, or is written in cents and spans an order of magnitude."""
    merits = {}
    for name in numbers:
        low, high = table[name].abs().clip(upper=1e100).quantile([0.1, 0.9])
        looks = _in_cents(table[name]) > 0.2 and high > 8 * low
        if table[name].nunique() >= 10 and table[name].count() > len(table) / 2:
            merits[name] = (_rank(name, _AMOUNTS), looks, high)
    best = max(merits, key=merits.__getitem__, default=None)
    return best if best and any(merits[best][:2]) else None


def _party(table: pd.DataFrame, categories: list[str], *, by_values: bool) -> str | None:
    """A party is named so. Or it is one of very many, of whom a few have most of the records."""
    merits = {}
    for name in categories:
        counts = table[name].value_counts()
        named = (
            0 if _rank(name, (_NO_PARTY,)) > ("account" in name.lower()) else _rank(name, _PARTIES)
        )
        skewed = len(counts) >= 30 and counts.iloc[: len(counts) // 5].sum() > counts.sum() / 2
        fills = len(counts) >= _FEWEST_PARTIES and counts.sum() > len(table) / 2
        if fills and (named or (by_values and skewed and not _rank(name, _REFERENCES))):
            merits[name] = (named, not _rank(name, (_NO_PARTY,)), len(counts))
    return max(merits, key=merits.__getitem__, default=None)


def _date(table: pd.DataFrame, dates: list[str]) -> str | None:
    """Of several dates, the latest tells when a record came in. One that is due has not come."""
    filled = [name for name in dates if table[name].count() > len(table) / 2]
    return max(
        filled,
        key=lambda n: (not _rank(n, (r"\bdue",)), _rank(n, _DATES), table[n].median()),
        default=None,
    )


def _reference(recipe: Recipe, table: pd.DataFrame, roles: Roles) -> str | None:
    """A short code with digits in it, that seldom repeats."""
    merits = {}
    for column in recipe.columns:
        name = column.name
        if name not in table or name in (roles.entity, roles.amount) or column.note == RUNNING:
            continue
        texts, named = table[name].dropna().astype("str"), _rank(name, _REFERENCES)
        coded = column.kind in ("id", "category", "text") or (
            column.kind == "number" and named and not (table[name] % 1).any()
        )
        distinct = texts.nunique() / max(len(table), 1)
        if coded and distinct > 0.3 and texts.str.fullmatch(r".{0,24}\d.{0,24}").mean() > 0.7:
            merits[name] = (named, distinct < 1, distinct)
    return max(merits, key=merits.__getitem__, default=None)
