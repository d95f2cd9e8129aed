"""Finding a table's party, the column of its names, and the details that are its own."""

import numpy as np
import pandas as pd

from micad.data.profile import Profile, best
from micad.data.roles import Roles
from micad.reading.vocabulary import as_words, is_named, is_plainly_named, name_rank
from micad.schemas.columns import own_columns
from micad.schemas.recipe import Recipe

_MOST_RECORDS = 20_000  # the newest of the reference, which are looked at; it bounds the time

# The rest were chosen on the tuning tables.
_FEWEST_PARTIES = 5
_LEAST_FILLED = 0.15  # in a journal, only the lines of payables and receivables have a party
_LEAST_FIRMS = 0.15  # the share of a column of parties whose names end in a legal form
_HARDLY_REPEATS = 0.9  # the share of different values in a list of people, which is no ledger
_FIXED = 0.95  # the agreement from which one column is fixed by another
# A party that is not named so is one of so many, of whom one in so many have most records.
_MANY_PARTIES, _BUSIEST_ONE_IN = 30, 5
_LEAST_NAMES_A_NUMBER = 0.5  # one party may have several numbers, but a category has many more
# A party's own detail changes in under this share of its later records, has at least this share
# of values that no other party has, and has under so many values a party.
_MOST_CHANGES, _LEAST_UNSHARED, _MOST_VALUES_A_PARTY = 0.05, 0.8, 1.25

_NO_PARTY = ("invoice", "reference", "document", "account", "item", "user", "description")


def find_party(profile: Profile, roles: Roles) -> str | None:
    """Return the column that is named as a party, or that holds the names of firms.

    A column that the item fixes, such as its maker, comes last.
    """
    merits: dict[str, tuple] = {}
    for name in profile.labels:
        if name in (profile.id, roles.item, roles.account, roles.user):
            continue
        if profile.filled[name] < _LEAST_FILLED or profile.distinct(name) < _FEWEST_PARTIES:
            continue
        # `supplier type` names no party, whereas `supplier account` may.
        names_a_detail = is_named(name, "detail")
        may_name_a_party = not names_a_detail or "account" in as_words(name)
        rank = name_rank(name, "party") if may_name_a_party else 0
        is_plain = rank > 0 and is_plainly_named(name, "party")
        holds_firms = profile.firm_share(name) >= _LEAST_FIRMS
        if not is_plain and not holds_firms and profile.distinct_share(name) >= _HARDLY_REPEATS:
            continue
        if rank or holds_firms:
            is_the_items = bool(roles.item and profile.agreement(roles.item, name) >= _FIXED)
            merits[name] = (
                not is_the_items,
                is_plain,
                profile.is_mostly_filled(name),
                max(rank, 2) if holds_firms else rank,
                not names_a_detail,
                round(profile.filled[name], 1),
                profile.distinct(name),
            )
    party = best(merits)
    return (_number_behind(profile, party) or party) if party else _personal_account(profile)


def find_unnamed_party(profile: Profile, taken: set[str | None]) -> str | None:
    """Return the category that has very many levels, of which a few have most records."""
    merits: dict[str, tuple] = {}
    for name in profile.categories:
        if name in taken or is_named(name, *_NO_PARTY) or not profile.is_mostly_filled(name):
            continue
        counts = profile.table[name].value_counts()
        of_the_busiest = counts.iloc[: len(counts) // _BUSIEST_ONE_IN].sum()
        if len(counts) >= _MANY_PARTIES and of_the_busiest > counts.sum() / 2:
            merits[name] = (not is_named(name, "detail"), len(counts))
    return best(merits)


def find_party_name(profile: Profile, party: str) -> str | None:
    """Return the column of words that goes with a party's number; None if `party` is no number."""
    if not profile.holds_codes(party):
        return None
    merits: dict[str, tuple] = {}
    for name in profile.labels:
        if _names_per_number(profile, name, party) < _LEAST_NAMES_A_NUMBER:
            continue
        if is_named(name, "detail") and not is_named(name, "party"):
            continue
        if profile.agreement(party, name) >= _HARDLY_REPEATS and not profile.holds_codes(name):
            merits[name] = (
                not is_named(name, "detail"),
                name_rank(name, "party"),
                profile.firm_share(name),
                profile.distinct(name),
            )
    return best(merits) or _named_codes_name(profile, party)


def party_details(recipe: Recipe, roles: Roles) -> list[str]:
    """Return the columns of a ledger that are a party's own, such as its bank account."""
    if not roles.is_ledger:
        return []
    table = recipe.reference[-_MOST_RECORDS:]
    taken = (roles.entity, roles.amount, roles.date, roles.reference)
    names = [column.name for column in own_columns(recipe.columns) if column.name not in taken]
    return [name for name in names if name in table and _is_detail(table, name, str(roles.entity))]


def _number_behind(profile: Profile, names: str) -> str | None:
    """Return the parties' number, where one name such as "redacted" stands for many of them.

    Under that name the number has many values, and elsewhere it goes one to one with the names.
    """
    has_commonest = _has_commonest_value(profile, names)
    for number in profile.labels:
        if (
            len(np.unique(profile.codes(number)[has_commonest])) >= _MANY_PARTIES
            and profile.agreement(number, names) >= _FIXED
            and _names_per_number(profile, names, number) >= _LEAST_UNSHARED
            and profile.distinct_share(number) < _HARDLY_REPEATS
            and profile.holds_codes(number)
            and not is_named(number, "bank_account")
        ):
            return number
    return None


def _has_commonest_value(profile: Profile, name: str) -> np.ndarray:
    """Return True for each record that has the column's commonest value."""
    codes = profile.codes(name)
    return codes == np.bincount(codes[codes >= 0], minlength=1).argmax()


def _names_per_number(profile: Profile, names: str, number: str) -> float:
    """Return how many names there are per number, without the commonest name's records."""
    numbers = profile.codes(number)[~_has_commonest_value(profile, names)]
    return (profile.distinct(names) - 1) / max(len(np.unique(numbers[numbers >= 0])), 1)


def _named_codes_name(profile: Profile, party: str) -> str | None:
    """Return the column that is named as a party and goes with `party`, though it has digits."""
    for name in profile.labels:
        is_a_name = name != party and is_named(name, "party") and "name" in as_words(name).split()
        if is_a_name and profile.agreement(party, name) >= _HARDLY_REPEATS:
            return name
    return None


def _personal_account(profile: Profile) -> str | None:
    """Return the side of a posting that holds the parties' accounts, if one of the two does.

    In DATEV's charts, the account of a creditor or debtor has one digit more than any other.
    """
    accounts = [name for name in profile.categories if is_named(name, "account", "contra_account")]
    if len(accounts) != 2 or not any(is_named(name, "contra_account") for name in accounts):
        return None
    lengths = {name: profile.table[name].dropna().str.len().median() for name in accounts}
    general, personal = sorted(accounts, key=lambda name: lengths[name])
    return personal if lengths[personal] == lengths[general] + 1 else None


def _is_detail(table: pd.DataFrame, name: str, party: str) -> bool:
    """Return True if a column is constant for each party, and seldom shared between parties."""
    records = table[[party, name]].dropna()
    pairs = records.drop_duplicates()
    parties = pairs[party].nunique()
    seldom_changes = len(pairs) - parties < _MOST_CHANGES * (len(records) - parties)
    seldom_shared = pairs[name].nunique() >= _LEAST_UNSHARED * len(pairs)
    return seldom_changes and seldom_shared and len(pairs) < _MOST_VALUES_A_PARTY * parties
