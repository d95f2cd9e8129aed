"""What a model is: its recipe and its reference. All that is fitted follows from these."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from micad.config import Settings
from micad.schemas.columns import Column

HELD_OUT = "__held_out__"  # beside a verdict: its score by a model that had not learnt from it


@dataclass(frozen=True, eq=False)
class Recipe:
    """`reference` is a bounded sample of the `records` fitted on.

    Where that sample is not all of them, `population` has the newest records in the columns that
    checks count or search: text, and all of a ledger's. `verdicts` are the records learnt from,
    by key, with LABEL and HELD_OUT. `leaks` are the variables left out for giving verdicts away.
    """

    columns: list[Column]
    settings: Settings
    reference: pd.DataFrame
    records: int
    population: pd.DataFrame | None = None
    verdicts: pd.DataFrame | None = None
    leaks: list[str] = field(default_factory=list)

    @property
    def variables(self) -> list[str]:
        return sorted(column.name for column in self.columns if column.role == "variable")

    @property
    def id(self) -> str | None:
        return next((column.name for column in self.columns if column.role == "id"), None)

    def longest_with(self, names: Sequence[str]) -> pd.DataFrame:
        """Return the population if it has these columns, and otherwise the sample."""
        whole = self.population
        return whole if whole is not None and all(n in whole for n in names) else self.reference
