"""Collective outliers: entities whose records are odd together, though each may look sound."""

import re
from typing import Any, Self

import numpy as np
import pandas as pd

from micad.checks.across.bursts import Calendar
from micad.checks.across.leans import ALPHA, EntityBiasTest
from micad.checks.base import (
    STRONG,
    Batch,
    CheckAcross,
    Outcome,
    Reference,
    Shuffle,
    findings,
    joined,
)
from micad.checks.conditional.plan import CalibratedPlan
from micad.checks.conditional.residuals import EntityResiduals
from micad.checks.history import DATE, MOST_RELATED, related
from micad.core.encoding import cell_hashes, encode, record_hashes
from micad.core.plain import stored
from micad.core.variables import categories
from micad.core.wording import show
from micad.schemas.columns import KEY, ROW, match_key
from micad.schemas.outputs import ENTITIES
from micad.schemas.recipe import Recipe

_COLUMNS = {
    "entity": "str",
    "kind": "str",
    "variable": "str",
    "records": "int64",
    "effect": "float64",
    "p_value": "float64",
    "evidence": "str",
}


_ENTITY, _RESIDUAL, _RATIO = "entity", "residual of ", "ratio of "
_SIGNIFICANT = 0.01  # the corrected p-value under which a lean or a burst is a case


@stored
class Entities(CheckAcross):
    """Leans and bursts, over the batch and its history. Each is a finding on one of its records.

    A party that was found from the data is tested for a lean in the amount alone.
    """

    name = "entities"
    remembers = True

    entity: str
    date: str | None
    residuals: EntityResiduals
    variables: list[str]
    tested: list[str]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        recipe, roles, variables = reference.recipe, reference.roles, reference.engine.variables
        if not roles.entity:
            return None
        plan = reference.plan
        if not isinstance(plan, CalibratedPlan):
            plan = CalibratedPlan(variables, encode(variables, recipe.reference))
        dates = [each.name for each in variables if each.kind == "date"]
        # Of several dates, the latest tells when a record came in.
        latest = max(dates, key=lambda name: recipe.reference[name].median(), default=None)
        tested = [str(roles.amount)] if "entity" in roles.found else recipe.variables
        residuals = EntityResiduals.fit(plan, roles.entity, tested)
        return cls(roles.entity, roles.date or latest, residuals, recipe.variables, tested)

    @property
    def needs(self) -> list[str]:
        return [self.entity, *self.variables]

    def collect(self, batch: Batch) -> pd.DataFrame:
        records, name = batch.records, batch.recipe.id
        residuals, ratios = (
            each.filter(self.tested).astype("float32")
            for each in self.residuals.residuals(self.variables, batch.raw)
        )
        own = {
            ROW: records[ROW],
            KEY: record_hashes(records.filter([*self.variables, *filter(None, [name])])),
            _ENTITY: records.reindex(columns=[self.entity])[self.entity].astype("str"),
            DATE: records[self.date] if self.date else pd.Series(pd.NaT, records.index, "M8[us]"),
        }
        parts = pd.DataFrame(own), residuals.add_prefix(_RESIDUAL), ratios.add_prefix(_RATIO)
        return pd.concat(parts, axis=1)

    def shuffles(self) -> list[Shuffle]:
        return [(lambda table: cell_hashes(table[_ENTITY]), self.compare)]

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """What the earlier records show without this batch has been a case already."""
        tally, told = EntityTally(), set()
        for table in (history, records):
            residuals, ratios = (
                table.filter(regex=f"^{prefix}").rename(columns=lambda n, p=prefix: n[len(p) :])
                for prefix in (_RESIDUAL, _RATIO)
            )
            tally.add(table[_ENTITY], residuals, table[DATE].rename(self.date), ratios)
            if table is history and len(history):
                told = {_subject(each) for each in _significant(tally.findings())}
        codes, spellings = categories(records[_ENTITY])
        places = {key: place for place, key in enumerate(spellings)}
        table = tally.findings()
        table = table[table["entity"].map(match_key).isin(places)].reset_index(drop=True)
        found = [
            self._finding(each, records[codes == places[match_key(each.entity)]])
            for each in _significant(table)
            if _subject(each) not in told
        ]
        return Outcome(joined(found), tables={"entities.parquet": ENTITIES.validate(table)})

    def _finding(self, lead: Any, records: pd.DataFrame) -> pd.DataFrame:
        if lead.kind == "lean":
            telling = np.sign(lead.effect) * records[_RESIDUAL + lead.variable]
        else:
            telling = records.groupby(records[DATE].dt.floor("D"))[ROW].transform("size")
        first, *others = records[ROW][telling.fillna(-np.inf).nlargest(MOST_RELATED + 1).index]
        return findings(
            lead.kind,
            [first],
            STRONG + min(np.log(_SIGNIFICANT / max(lead.p_value, 1e-300)), STRONG) / 2,
            about=[[self.entity]],
            related=[[related({ROW: row}) for row in others]],
            message=f"{self.entity} {show(lead.entity)}: {lead.evidence.removesuffix('.')}",
        )


def _significant(table: pd.DataFrame) -> list[Any]:
    return list(table[table["p_value"] < _SIGNIFICANT].itertuples())


def _subject(lead: Any) -> tuple[str, ...]:
    """A lean is known by its variable, and a burst by the day that its evidence names."""
    days = re.findall(r"\d{4}-\d\d-\d\d", lead.evidence) if lead.kind == "burst" else []
    return (match_key(lead.entity), lead.variable, *days)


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
