"""What the feed check says of a batch."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal["unit", "sign", "blank", "unreadable", "stuck", "recoded", "row_count", "flood"]


class Incident(BaseModel):
    """A fault of the feed as a whole. `public` is `message` without any record's value."""

    column: str | None
    kind: Kind
    message: str
    public: str


class Drift(BaseModel):
    """One variable, before and now. Only numbers have medians.

    `distance` runs from 0 (alike) to 1 (nothing in common). It says little where `moves_on` is set:
    a date or a period is expected to differ from the reference.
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
