"""Collective outliers: entities whose records are odd together, though each may look sound."""

from typing import Any

import numpy as np
import pandas as pd

from micad.checks.across.bursts import Calendar
from micad.checks.across.leans import ALPHA, EntityBiasTest
from micad.core.variables import categories

_COLUMNS = {
    "entity": "str",
    "kind": "str",
    "variable": "str",
    "records": "int64",
    "effect": "float64",
    "p_value": "float64",
    "evidence": "str",
}


class EntityTally:
    """Sums by entity, gathered a chunk at a time. Memory grows with entities, not with records."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._names: list[str] = []
        self._leans: dict[str, EntityBiasTest] = {}
        self._calendar = Calendar()
        self._date_name = "date"

    def add(
        self,
        entity: pd.Series,
        residuals: pd.DataFrame,
        dates: pd.Series | None = None,
        ratios: pd.DataFrame | None = None,
    ) -> None:
        """Take in a chunk, whose parts match by position. Records with no entity are passed over.

        `residuals` are standardised, NaN where not judged, and come from a model that does not
        know the entity. `ratios` are actual over expected values; they only word the evidence.
        """
        codes, spellings = categories(entity)
        for key, name in spellings.items():
            if key not in self._places:
                self._places[key] = len(self._names)
                self._names.append(name)
        named = codes >= 0
        places = np.array([self._places[key] for key in spellings], dtype=np.int64)[codes[named]]
        for name in residuals.columns:
            values = residuals[name].to_numpy(float, na_value=np.nan)[named]
            ratio = np.full(len(values), np.nan)
            if ratios is not None and name in ratios.columns:
                ratio = ratios[name].to_numpy(float, na_value=np.nan)[named]
            self._leans.setdefault(str(name), EntityBiasTest()).add(places, values, ratio)
        if dates is not None:
            self._date_name = self._date_name if dates.name is None else str(dates.name)
            self._calendar.add(places, dates.to_numpy("datetime64[us]")[named])

    def findings(self) -> pd.DataFrame:
        """Return the leans and bursts, strongest first, each kind with Bonferroni's correction.

        `effect` is a lean's mean residual beside other entities', in deviations of one record, or
        a burst's rate of records over the entity's usual one.
        """
        tests = [("lean", name, *leans.test(name)) for name, leans in self._leans.items()]
        tests.append(("burst", self._date_name, *self._calendar.test()))
        tried = {kind: sum(test[3] for test in tests if test[0] == kind) for kind, *_ in tests}
        found: list[dict[str, Any]] = [
            {
                "entity": self._names[lead.place],
                "kind": kind,
                "variable": variable,
                "records": lead.records,
                "effect": lead.effect,
                "p_value": lead.p_value * tried[kind],
                "evidence": lead.evidence,
            }
            for kind, variable, leads, _ in tests
            for lead in leads
            if lead.p_value * tried[kind] <= ALPHA
        ]
        found.sort(key=lambda row: (row["p_value"], -abs(row["effect"]), row["entity"]))
        return pd.DataFrame(found, columns=list(_COLUMNS)).astype(_COLUMNS)
