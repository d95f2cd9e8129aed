"""How a run used a related table."""

from pydantic import BaseModel


class TableUse(BaseModel):
    """One related table in one run.

    Attributes:
        version: The SHA-256 of its file, or of its rows if it came from a database.
        records, rejected: The numbers of its rows that could be read, and that could not.
        on: For each of the records' columns in the key, the table's. Empty if it is not joined.
        is_summed: Whether its rows are lines, which were added up for each key.
        has_accounts: Whether it has bank accounts, which were compared with the other masters'.
        keyed, matched: How many of the judged records have a key, and one that the table has.
    """

    name: str
    version: str
    records: int
    rejected: int
    on: dict[str, str]
    is_summed: bool
    has_accounts: bool
    keyed: int
    matched: int
