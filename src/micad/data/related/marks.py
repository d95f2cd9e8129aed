"""What a master of parties says against some of them. Each mark becomes a column of the table."""

from collections.abc import Sequence

import pandas as pd

from micad.core.as_written import written
from micad.data.related.tables import RelatedTable, key_texts
from micad.reading.vocabulary import as_words, is_named, value_pattern

BLOCKED, BLOCKED_FROM = "blocked_by", "blocked_from"
SHARES_ACCOUNT, ENTERED_AGAIN = "shares_its_account_with", "also_entered_as"
MARKS = (BLOCKED, BLOCKED_FROM, SHARES_ACCOUNT, ENTERED_AGAIN)

_MOST_SHARING = 5  # more parties with one account or name have a factor's, or a placeholder
_FEWEST_CHARACTERS = 6  # of an account or a tax number; a shorter one is a bank's code
_MOST_BLOCKED = 0.9  # the share of a master beyond which a mark means something else


def is_of_parties(table: RelatedTable) -> bool:
    """Return True for a master of vendors, customers or staff."""
    is_named_so = is_named(table.name, "party", "staff")
    return is_named_so or (bool(account_columns(table)) and not is_named(table.name, "document"))


def account_columns(table: RelatedTable) -> list[str]:
    """Return the table's columns of bank accounts, without those of banks' names and codes."""
    return [
        column.name
        for column in table.columns
        if is_named(column.name, "bank_account")
        and not is_named(column.name, "bank_code")
        and plain_codes(table.records, column.name).notna().any()
    ]


def plain_codes(records: pd.DataFrame, name: str) -> pd.Series:
    """Return accounts or tax numbers without their spaces, dashes and leading zeros, or null."""
    codes = written(records, name).str.upper().str.replace(r"\.0$|[^A-Z0-9]", "", regex=True)
    is_a_code = (codes.str.len() >= _FEWEST_CHARACTERS) & codes.str.contains(r"[1-9]")
    return codes.str.lstrip("0").where(is_a_code)


def says_blocked(names: pd.Series) -> pd.Series:
    """Return True for each party's name that warns against using it, as `Acme (DO NOT USE)`."""
    return names.str.contains(value_pattern("warning").pattern, case=False, na=False)


def marks_of(
    table: RelatedTable, key: Sequence[str], others: Sequence[RelatedTable]
) -> pd.DataFrame:
    """Return the MARKS of each of a master's records, which are null where they do not apply.

    Args:
        key: The columns that tell its parties apart.
        others: The further masters, with which an account may be shared.
    """
    blocked, parties = _blocked(table), key_texts(table.records, key)
    # A record that was blocked for being a second one is no fault of the first.
    parties = parties.where(blocked.isna())
    twins = _twins(table, parties, _labels(table, key))
    return pd.DataFrame(
        {
            BLOCKED: blocked,
            BLOCKED_FROM: _blocked_from(table),
            SHARES_ACCOUNT: _sharing(table, parties, _labels(table, key), others, twins),
            ENTERED_AGAIN: twins,
        }
    )


def _name_column(table: RelatedTable) -> str | None:
    """Return the column with the parties' names."""
    texts = [column.name for column in table.columns if column.kind not in ("number", "date")]
    texts = [name for name in texts if table.records[name].notna().any()]
    named = [name for name in texts if is_named(name, "name") and not is_named(name, "detail")]
    worded = [
        name
        for name in texts
        if is_named(name, "party") and written(table.records[:200], name).str.contains(" ").any()
    ]
    return next(iter([*named, *worded]), None)


def _labels(table: RelatedTable, key: Sequence[str]) -> pd.Series:
    """Return each party as a finding names it, such as `Acme Ltd (1042)`."""
    name, number = _name_column(table), key[0] if key else table.columns[0].name
    numbers = written(table.records, number)
    if name in (None, number):
        return numbers
    return (written(table.records, str(name)).str.strip() + " (" + numbers + ")").fillna(numbers)


def _blocked(table: RelatedTable) -> pd.Series:
    """Return, for each blocked or inactive party, the column and the value that say so."""
    reasons = pd.Series(None, table.records.index, "str")
    for column in table.columns:
        name = column.name
        terms = {"blocking": "yes", "active": "no", "status": "stopped"}
        answer = next((terms[term] for term in terms if is_named(name, term)), None)
        if column.kind == "date" or not (answer or name == _name_column(table)):
            continue
        texts = written(table.records, name)
        is_blocked = says_blocked(texts)
        for term in {answer, "stopped"} if answer else ():
            pattern = value_pattern(str(term)).pattern
            is_blocked |= texts.str.fullmatch(pattern, case=False, na=False)
        if is_blocked.mean() <= _MOST_BLOCKED:
            reasons = reasons.fillna((f"{name} is " + texts).where(is_blocked))
    return reasons


def _blocked_from(table: RelatedTable) -> pd.Series:
    """Return the day on which each party was blocked or left, where the table has such days."""
    for column in table.columns:
        if column.kind == "date" and is_named(column.name, "blocking", "leaving"):
            return table.records[column.name]
    return pd.Series(pd.NaT, table.records.index, "datetime64[us]")


def _twins(table: RelatedTable, parties: pd.Series, labels: pd.Series) -> pd.Series:
    """Return, for each party that has another record, that record.

    Two records are one party if they have one tax number; or one name, and no two tax numbers.
    """
    taxes = [c.name for c in table.columns if is_named(c.name, "tax_number")]
    tax = plain_codes(table.records, taxes[0]) if taxes else parties.where(parties.isna())
    twins = _another_with(tax, parties, labels)
    if name := _name_column(table):
        names = _plain_names(written(table.records, name))
        has_two_taxes = tax.groupby(names).transform("nunique") > 1
        twins = twins.fillna(_another_with(names.mask(has_two_taxes), parties, labels))
    return twins


def _plain_names(names: pd.Series) -> pd.Series:
    """Return names without their case, punctuation and legal form: `ACME, Ltd.` is `acme`."""
    is_ascii = names.fillna("").str.isascii()
    words = names.str.lower().str.replace(r"[^a-z0-9]+", " ", regex=True).str.strip()
    words[~is_ascii] = names[~is_ascii].str.lower().map(as_words)
    words = words.str.replace(value_pattern("legal_form").pattern, "", regex=True)
    words = words.str.replace(r"\b(and|the)\b| ", "", regex=True)
    return words.where(words != "")


def _sharing(
    table: RelatedTable,
    parties: pd.Series,
    labels: pd.Series,
    others: Sequence[RelatedTable],
    twins: pd.Series,
) -> pd.Series:
    """Return, for each party whose account is also another's, that other; unless it is its twin."""
    sharing = pd.Series(None, table.records.index, "str")
    for name in account_columns(table):
        accounts = plain_codes(table.records, name)
        for other in others:
            for theirs in account_columns(other):
                holders = (_labels(other, ()) + f" in {other.name}").set_axis(
                    plain_codes(other.records, theirs)
                )
                holders = holders[holders.index.notna() & ~holders.index.duplicated()]
                sharing = sharing.fillna(accounts.map(holders).astype("str"))
        fellows = _another_with(accounts, parties, labels)
        sharing = sharing.fillna(fellows.mask(fellows == twins))
    return sharing


def _another_with(values: pd.Series, parties: pd.Series, labels: pd.Series) -> pd.Series:
    """Return, for each record whose value a few other parties have too, the label of one."""
    table = pd.DataFrame({"value": values, "party": parties, "label": labels}).dropna()
    table = table[table["value"].duplicated(keep=False)]
    table = table[table.groupby("value")["party"].transform("nunique") <= _MOST_SHARING]
    pairs = table.reset_index(names="place").merge(
        table.drop_duplicates(["value", "party"]), on="value"
    )
    pairs = pairs[pairs["party_x"] != pairs["party_y"]].drop_duplicates("place")
    return pairs.set_index("place")["label_y"].reindex(values.index).astype("str")
