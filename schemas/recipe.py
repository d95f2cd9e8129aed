"""What a model is: its recipe and its reference. All that is fitted follows from these."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from micad.config import Settings
from micad.schemas.columns import Column

HELD_OUT = "__held_out__"  # beside a verdict: its score by a model that had not learnt from it


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that is needed to fit a model again.

    Attributes:
        columns: What each column of the table was taken for.
        settings: Those of the fit.
        reference: A bounded sample of the records fitted on.
        records: How many records were fitted on.
        population: Where the sample is not all of them, the newest records, in the columns that
            checks count or search: text, and all of a ledger's.
        verdicts: The records learnt from, by key, with LABEL and HELD_OUT.
        leaks: The variables that were left out for giving verdicts away.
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
        """The names of the modelled columns, sorted."""
        return sorted(column.name for column in self.columns if column.role == "variable")

    @property
    def id(self) -> str | None:
        """The name of the column that identifies a record, if there is one."""
        return next((column.name for column in self.columns if column.role == "id"), None)

    @property
    def broken(self) -> list[str]:
        """The variables that were left out because one batch broke them.

        A number, category or date is left out for few other reasons: it is ignored, a leak, or
        joined from a related table.
        """
        return [
            column.name
            for column in self.columns
            if column.role == "left out"
            and not column.table
            and column.kind in ("number", "category", "date")
            and column.name not in (*self.settings.ignore, *self.leaks)
        ]

    def longest_with(self, names: Sequence[str]) -> pd.DataFrame:
        """Return the population if it has these columns, and otherwise the sample."""
        if self.population is not None and all(name in self.population for name in names):
            return self.population
        return self.reference
