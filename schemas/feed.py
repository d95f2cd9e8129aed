"""What the feed check says of a batch. docs/feed.md gives the rules."""

from typing import Literal

from pydantic import BaseModel

IncidentKind = Literal[
    "unit", "sign", "blank", "unreadable", "stuck", "recoded", "row_count", "flood"
]


class Incident(BaseModel):
    """A fault of the feed as a whole, and not of single records.

    Attributes:
        column: The column that is set aside for this batch; None if none is.
        kind: The rule that raised it.
        message: What was seen and what to check, which may quote values of records.
        public: The same without any record's value.
    """

    column: str | None
    kind: IncidentKind
    message: str
    public: str


class Drift(BaseModel):
    """How one variable differs between the reference ("before") and a batch ("now").

    Attributes:
        name: The variable's name.
        kind: `number`, `category` or `date`.
        moves_on: True for a date or a period, which is expected to differ from the reference.
        blank_before: The share of blanks in the reference.
        blank_now: The share of blanks in the batch.
        distance: Between the two distributions, from 0 (alike) to 1 (nothing in common).
        new_categories: The number of the batch's categories that the reference lacks.
        new_share: The share of the batch's values that they hold.
        median_before: A number's median in the reference.
        median_now: A number's median in the batch.
    """

    name: str
    kind: str
    moves_on: bool
    blank_before: float
    blank_now: float
    distance: float = 0.0
    new_categories: int = 0
    new_share: float = 0.0
    median_before: float | None = None
    median_now: float | None = None
