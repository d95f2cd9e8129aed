"""What a column was taken for. A model stores these, so that later batches are read alike."""

import unicodedata
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from micad.config.reading import Kind

# Names that micad adds beside the user's own columns in a table of records.
ROW = "__row__"  # int64: the 0-based place among the input's data rows
LABEL = "__label__"  # float64: 1 anomaly, 0 normal, NaN unlabelled
WRITTEN = "__written__"  # before a name: its cells as written, where they differ from its values
KEY = "__key__"  # uint64: a hash of the record, the same in any extract that holds it
CAUSE = "__cause__"  # why a row was rejected
RUN = "__run__"  # the run in which an earlier record was scored

Role = Literal["variable", "id", "label", "left out"]


class Column(BaseModel):
    """A column's kind, how it is used and why, and the format settled for it."""

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Kind
    role: Role
    note: str = ""
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    digits: bool = False  # a code written in digits, so that 98178.0 is the code 98178
    units: tuple[tuple[str, float], ...] = ()  # affixes and their factors, such as ("#kg", 1)
    placeholders: tuple[str, ...] = ()  # numbers or days that stand for "none"
    yes_no: tuple[str, str] | None = None  # how the reference spells yes and no

    def but(self, **changes: Any) -> Self:
        """Return a copy with these `changes`."""
        return self.model_copy(update=changes)


def written_name(name: str) -> str:
    """The name of the column that holds the cells of `name` as they were written."""
    return WRITTEN + name


def match_key(text: str) -> str:
    """The form in which names and categories are compared: no case, stray spaces or variants."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
