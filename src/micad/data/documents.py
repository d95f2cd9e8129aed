"""Which document a record is a line of."""

import pandas as pd

from micad.core.as_written import written
from micad.data.roles import Roles
from micad.schemas.facts import Document


def number_column(roles: Roles) -> str | None:
    """Return the column that the lines of a document share: its own, or the party's reference."""
    return roles.document or (roles.reference if roles.entity else None)


def document_keys(roles: Roles, records: pd.DataFrame) -> list[str | None]:
    """Return a text for each record that only the lines of its document share; None without one.

    A number may be used again by another party or on another day, so those count too. The lines of
    a journal entry have different parties.
    """
    name = number_column(roles)
    if not name or name not in records:
        return [None] * len(records)
    records = records.reset_index(drop=True)
    keys = written(records, name)
    if roles.entity and roles.entity in records and roles.record != "journal line":
        keys = keys + "\n" + written(records, roles.entity).fillna("")
    if roles.date and roles.date in records:
        keys = keys + "\n" + records[roles.date].to_numpy("datetime64[D]").astype(str)
    return keys.to_numpy(object, na_value=None).tolist()


def named_documents(roles: Roles, records: pd.DataFrame) -> list[Document | None]:
    """Return each record's document as it is shown; None for a record without one."""
    name = number_column(roles)
    if not name or name not in records:
        return [None] * len(records)
    numbers = written(records, name).to_numpy(object, na_value=None)
    parties = party_names(roles, records).to_numpy(object, na_value=None)
    if roles.record == "journal line":
        parties[:] = None
    pairs = list(zip(numbers, parties, strict=True))
    documents = {
        (number, party): Document(name, number, party) for number, party in set(pairs) if number
    }
    return [documents.get(pair) for pair in pairs]


def party_names(roles: Roles, records: pd.DataFrame) -> pd.Series:
    """Return each record's party by its name, or else by its number; null where it is unknown."""
    records = records.reset_index(drop=True)
    names = pd.Series(None, records.index, dtype="str")
    for column in (roles.entity_name, roles.entity):
        if column and column in records:
            names = names.fillna(written(records, column))
    return names
