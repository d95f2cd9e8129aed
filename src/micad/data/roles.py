"""What one record of a table is, and what each of its columns means."""

from collections.abc import Sequence
from dataclasses import field
from typing import Literal

from micad.config.settings import ROLE_SETTINGS
from micad.core.plain import stored
from micad.data.money import Money

RecordType = Literal["payment", "invoice line", "journal line", "claim", "payroll", "other"]
NUMBER_ROLES = ("amount", "quantity", "unit_price", "debit", "credit")
DATE_ROLES = ("date", "entered")
# These only add to another role. The keys of `result.roles` are fixed, and lack them.
_SIDE_ROLES = ("entered", "entity_name")


@stored
class Convention:
    """The values of `variable` from `low` to `high`, which are usual in this table.

    Attributes:
        share: How much of the reference has such a value.
        examples: For nominal prices, the commonest.
        mirrored: For refunds, the other numbers that are negative with them, such as their tax.
    """

    variable: str
    low: float
    high: float
    share: float
    examples: Sequence[float] = ()
    mirrored: Sequence[str] = ()

    @property
    def is_refund(self) -> bool:
        """True for amounts with the rarer sign, and False for nominal prices."""
        return not self.examples


@stored
class Roles:
    """What the columns of a table mean. Each role is a column's name, or None.

    Attributes:
        record: What one record is.
        entity: The party, such as a supplier.
        entity_name: The party's name, where `entity` is its number.
        amount: The money. It is None where money is only `quantity` x `unit_price`.
        date: When a record came in, or was posted.
        reference: The party's own number for a document: the invoice number.
        document: What the lines of one invoice, order or journal entry share.
        item: What a line's quantity and unit price are of.
        account: The account of the general ledger.
        debit: With `credit`, the money, where each side has a column of its own.
        user: Who entered the record.
        entered: When it was entered, where that is another column than `date`.
        inferred: The names of the roles above that were found from the data, and not set.
        money: How the money is written, and so how it is read; None if the table has none.
        materiality: The least money at stake that is worth a case.
        conventions: Kinds of record that look like errors and are usual here, such as refunds.
    """

    record: RecordType = "other"
    entity: str | None = None
    entity_name: str | None = None
    amount: str | None = None
    date: str | None = None
    reference: str | None = None
    document: str | None = None
    quantity: str | None = None
    unit_price: str | None = None
    item: str | None = None
    currency: str | None = None
    account: str | None = None
    debit: str | None = None
    credit: str | None = None
    user: str | None = None
    entered: str | None = None
    inferred: list[str] = field(default_factory=list)
    money: Money | None = None
    materiality: float = 0.0
    conventions: list[Convention] = field(default_factory=list)

    def as_dict(self) -> dict[str, str | None]:
        """Return what a `record` is, and the column of each role, as `result.roles` has them."""
        main = {role: getattr(self, role) for role in ROLE_SETTINGS if role not in _SIDE_ROLES}
        return {"record": self.record, **main}

    @property
    def is_ledger(self) -> bool:
        """True if the table has a party, an amount and a date."""
        return bool(self.entity and self.amount and self.date)
