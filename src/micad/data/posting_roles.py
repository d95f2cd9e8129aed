"""Finding how a record was posted: its dates, document, invoice number, account and user."""

import numpy as np
import pandas as pd

from micad.data.amount_roles import signed_amounts
from micad.data.arithmetic import entries_balance
from micad.data.profile import Profile, best
from micad.data.roles import Roles
from micad.reading.vocabulary import is_named, is_plainly_named, name_rank

# These were chosen on the tuning tables.
_FEWEST_DOCUMENTS = 10
_MOST_LINES = 200  # of a document on average; a code that more records share is a category
_LEAST_IN_SEVERAL_LINES = 0.05  # the share of the records; fewer may be duplicates and refunds
# How far the lines of a document agree on their date and party, if its column is named so, or not.
_NAMED_AGREEMENT, _UNNAMED_AGREEMENT = 0.7, 0.95
_LEAST_DISTINCT = 0.3  # invoice numbers over records, where the column is not the document's
_LEAST_DISTINCT_UNNAMED = 0.5  # the same, where its name does not say what it is
_FEWEST_DAYS = 10  # with fewer, the records of any code often share a day by chance
_LEAST_FILLED = 0.3  # the share of the records that have a document

_PAYMENT_TERMS = (10, 14, 15, 20, 21, 28, 30, 45, 60, 90)  # the customary ones, in days

_NO_DOCUMENT = ("account", "party", "item", "user", "description", "period")


def names_an_invoice(name: str) -> bool:
    """Return True if a column's name suggests an invoice's own number, and no other reference."""
    return is_named(name, "invoice")


def holds_invoice_numbers(profile: Profile, name: str) -> bool:
    """Return True if a reference is the party's own number, and not one that the ledger gives.

    Its name says so, or its lengths do: a ledger's own numbers mostly have one.
    """
    lengths = profile.table[name].dropna().astype("str").str.len()
    return names_an_invoice(name) or lengths.value_counts(normalize=True).max() < 0.5


def codes_of_a_day(profile: Profile, date: str) -> list[str]:
    """Return the columns whose codes are each used on one day, such as a batch or cheque number."""
    if profile.distinct(date) < _FEWEST_DAYS:
        return []
    return [
        name
        for name in profile.labels
        if profile.agreement(name, date) >= _UNNAMED_AGREEMENT
        and profile.distinct(name) >= _FEWEST_DAYS
        and profile.holds_codes(name)
    ]


def find_date(profile: Profile) -> str | None:
    """Return the date on which a record came in: by its name, or else the latest.

    A due date is the last choice, since it has not come. So is the one date of a whole extract.
    The time at which the data was loaded or exported is no choice at all.
    """
    merits: dict[str, tuple] = {
        name: (
            not is_named(name, "other_date"),
            profile.distinct(name) > 1,
            not is_named(name, "entered"),
            name_rank(name, "date"),
            not _follows_by_payment_terms(profile, name),
            profile.table[name].median(),
        )
        for name in profile.dates
        if profile.is_mostly_filled(name) and not is_named(name, "extracted")
    }
    return best(merits)


def find_entered(profile: Profile, date: str | None) -> str | None:
    """Return the date, other than `date`, that is named as the day on which a record was keyed."""
    names = [name for name in profile.dates if name != date and is_named(name, "entered")]
    return best({name: (profile.filled[name],) for name in names})


def find_account(profile: Profile, taken: set[str | None], term: str = "account") -> str | None:
    """Return the column that is named as the general ledger's account, or as a kind of cost.

    Args:
        profile: The table.
        taken: The columns that have another role.
        term: The term of the vocabulary that the column's name must fit.
    """
    merits: dict[str, tuple] = {}
    for name in profile.categories:
        if name in taken or is_named(name, "bank_account", "party", "period"):
            continue
        rank = name_rank(name, term)
        if rank and profile.is_mostly_filled(name) and profile.distinct(name) > 1:
            merits[name] = (rank, profile.holds_codes(name), profile.distinct(name))
    return best(merits)


def find_user(profile: Profile) -> str | None:
    """Return the column that is named as the one who entered a record."""
    names = [
        name for name in profile.categories if is_named(name, "user") and profile.distinct(name) > 1
    ]
    return best({name: (profile.filled[name],) for name in names if not is_named(name, "detail")})


def find_document(profile: Profile, roles: Roles) -> str | None:
    """Return the code that the lines of a document share.

    Its lines balance, or have one date and one party. A column that is plainly named as the
    document's number will also do if each document has one line.
    """
    taken = (roles.entity, roles.item, roles.account, roles.user)
    amounts = signed_amounts(profile, roles)
    merits: dict[str, tuple] = {}
    for name in profile.labels:
        if name in taken or profile.filled[name] < _LEAST_FILLED:
            continue
        fewest = max(_FEWEST_DOCUMENTS, len(profile.table) / _MOST_LINES)
        if profile.distinct(name) < fewest or not profile.holds_codes(name):
            continue
        rank = max(name_rank(name, "document"), name_rank(name, "invoice"))
        balances = entries_balance(profile.codes(name), amounts)
        has_lines = _share_in_several_lines(profile.codes(name), amounts) >= _LEAST_IN_SEVERAL_LINES
        groups_lines = has_lines and _lines_agree(profile, roles, name, is_named_so=rank > 0)
        numbers_records = not has_lines and is_plainly_named(name, "document")
        if balances or groups_lines or numbers_records:
            merits[name] = (
                balances,
                groups_lines,
                rank,
                round(profile.filled[name], 1),
                profile.distinct(name),
            )
    return best(merits)


def is_balanced(profile: Profile, roles: Roles) -> bool:
    """Return True if the table's documents balance, as the entries of a journal do.

    Where amounts have no sign, any column of two values may tell debits from credits.
    """
    if not roles.document:
        return False
    entries, amounts = profile.codes(roles.document), signed_amounts(profile, roles)
    sides = [profile.codes(name) for name in profile.categories if profile.distinct(name) == 2]
    readings = [amounts, *(np.where(side == 0, amounts, -amounts) for side in sides)]
    return any(entries_balance(entries, reading) for reading in readings)


def find_reference(profile: Profile, roles: Roles) -> str | None:
    """Return the column of invoice numbers: short codes with digits in them, that seldom repeat.

    One that never repeats is more likely the ledger's own id: it comes second, and needs a name
    that says otherwise. The ledger's own number for a document or a transaction is none.
    """
    taken = (roles.entity, roles.amount, roles.item, roles.account)
    named_numbers = [
        name
        for name in profile.numbers
        if is_named(name, "invoice", "reference") and profile.whole_share(name) == 1
    ]
    merits: dict[str, tuple] = {}
    for name in (*profile.labels, *named_numbers):
        is_invoice = names_an_invoice(name)
        is_own_number = name == roles.document or is_named(name, "document")
        if name in taken or (not is_invoice and (is_own_number or is_named(name, "party"))):
            continue
        distinct = profile.distinct(name) / max(len(profile.table), 1)
        from_a_supplier = is_plainly_named(str(roles.entity), "party")
        numbers_lines = is_invoice and from_a_supplier and roles.document is not None
        seldom_repeats = distinct > (1 / _MOST_LINES if numbers_lines else _LEAST_DISTINCT)
        is_reference = is_named(name, "reference")
        if not (is_invoice or is_reference):
            seldom_repeats = _LEAST_DISTINCT_UNNAMED < distinct < 1 and not is_named(name, "detail")
        if seldom_repeats and profile.holds_codes(name):
            merits[name] = (is_invoice, is_reference, distinct < 1, distinct)
    return best(merits)


def _follows_by_payment_terms(profile: Profile, name: str) -> bool:
    """Return True if a date is mostly a usual term of payment after another, as a due date is."""
    table = profile.table
    delays = ((table[name] - table[other]).dt.days for other in profile.dates)
    return any(days.isin(_PAYMENT_TERMS).mean() > 0.5 for days in delays)


def _share_in_several_lines(documents: np.ndarray, amounts: np.ndarray) -> float:
    """Return the share of the records whose document has lines of different amounts."""
    has_document = documents >= 0
    lines = pd.Series(amounts[has_document]).groupby(documents[has_document])
    return float((lines.transform("max") > lines.transform("min")).mean())


def _lines_agree(profile: Profile, roles: Roles, name: str, *, is_named_so: bool) -> bool:
    """Return True if the records that share a value of `name` have one date and one party.

    Without a name that says so, it takes dates that vary, and a code that is not the party's own.
    """
    shared = [column for column in (roles.date, roles.entity) if column]
    if is_named_so:
        # The lines of a journal entry may have different parties.
        shared = shared[:1] if is_plainly_named(name, "document") else shared
        return all(profile.agreement(name, column) >= _NAMED_AGREEMENT for column in shared)
    if is_named(name, *_NO_DOCUMENT) or not roles.date:
        return False
    if not _FEWEST_DAYS <= profile.distinct(roles.date) < profile.distinct(name):
        return False
    if roles.entity and profile.agreement(roles.entity, name) >= _UNNAMED_AGREEMENT:
        return False
    return all(profile.agreement(name, column) >= _UNNAMED_AGREEMENT for column in shared)
