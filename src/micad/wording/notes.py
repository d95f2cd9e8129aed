"""The notes of a report on what the checks assumed, skipped or held back."""

from collections.abc import Mapping, Sequence

from micad.wording.display import show

REPEATS_BY_CHANCE = "Repeated records were not listed: many records here are equal by chance."

_RECORD_WORDS = {
    "payment": "a payment",
    "invoice line": "a line of an invoice",
    "journal line": "a line of a journal entry",
    "claim": "a claim",
    "payroll": "a person's pay",
}
# What each role is called in a sentence, in the order in which they are told.
ROLE_WORDS = {
    "entity": "party",
    "amount": "amount",
    "debit": "debit",
    "credit": "credit",
    "quantity": "quantity",
    "unit_price": "unit price",
    "item": "item",
    "currency": "currency",
    "date": "date",
    "document": "document",
    "reference": "invoice number",
    "account": "account",
    "user": "user",
}


def opening_sentence(roles: Mapping[str, str | None]) -> str:
    """Return the sentence that says what a record is, and which column was taken for what.

    Args:
        roles: What a `record` is, and each role's column or None, as `Roles.as_dict` gives them.
    """
    record = _RECORD_WORDS.get(roles.get("record") or "other")
    columns = {role: roles[role] for role in ROLE_WORDS if roles.get(role)}
    if not record and not columns:
        return "Each record is a row of plain data: no column was taken for a party or for money."
    clauses = [f"Each record is {record or 'a row of plain data'}"]
    if record and "entity" in columns:
        clauses.append(f"to the party '{columns.pop('entity')}'")
    if roles.get("amount") in (roles.get("debit"), roles.get("credit")):
        columns.pop("amount", None)
    taken = [f"'{name}' as the {ROLE_WORDS[role]}" for role, name in columns.items()]
    if taken:
        clauses.append(f"with {_listed(taken)}")
    return ", ".join(clauses) + "."


def ledger_roles_lacking(roles: Sequence[str]) -> str:
    """Return the note on the checks that did not run for want of these roles."""
    lacking = _listed([f"no {ROLE_WORDS[role]}" for role in roles])
    return (
        f"The checks for duplicate and unusual payments did not run: there is {lacking}. "
        f"If the table has that, set {_listed(roles)}."
    )


def _listed(phrases: Sequence[str]) -> str:
    """Return one or more phrases as a list in prose: `a, b and c`."""
    *others, last = phrases
    return f"{', '.join(others)} and {last}" if others else last


def refunds_are_usual(variable: str, share: float, sign: str = "negative") -> str:
    """Return the note on an amount that has a refund's `sign` in this share of the reference."""
    return f"{variable} is {sign} in {share:.0%} of the reference, so refunds are taken as usual."


def nominal_prices_are_usual(variable: str, share: float, examples: Sequence[float]) -> str:
    """Return the note on an amount that is next to nothing in this share of the reference."""
    prices = " or ".join(map(show, examples))
    return (
        f"{variable} is nominal, such as {prices}, in {share:.0%} of the reference, "
        "which is taken as usual."
    )


def check_skipped(check: str, why: str) -> str:
    """Return the note on a check that could not be fitted."""
    return f"The check '{check}' did not run: {why}."


def too_little_at_stake(materiality: float) -> str:
    """Return why a finding on a trifling amount was held back."""
    return f"less than {materiality:,g} is at stake"
