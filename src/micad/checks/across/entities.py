"""Collective outliers: entities whose records are odd together, though each may look sound."""

import re
from typing import Any, Self

import numpy as np
import pandas as pd

from micad.checks.across.bursts import find_bursts
from micad.checks.across.leans import ALPHA, find_leans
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
from micad.core.encoding import cell_hashes, encode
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
            KEY: batch.record_hashes([*self.variables, name]),
            _ENTITY: records.reindex(columns=[self.entity])[self.entity].astype("str"),
            DATE: records[self.date] if self.date else pd.Series(pd.NaT, records.index, "M8[us]"),
        }
        parts = pd.DataFrame(own), residuals.add_prefix(_RESIDUAL), ratios.add_prefix(_RATIO)
        return pd.concat(parts, axis=1)

    def shuffles(self) -> list[Shuffle]:
        return [(lambda table: cell_hashes(table[_ENTITY]), self.compare)]

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """What the earlier records show without this batch has been a case already."""
        told = set(map(_subject, _significant(self._leads(history)))) if len(history) else set()
        table = self._leads(pd.concat([history, records]) if len(history) else records)
        codes, spellings = categories(records[_ENTITY])
        places = {key: place for place, key in enumerate(spellings)}
        table = table[table["entity"].map(match_key).isin(places)].reset_index(drop=True)
        found = [
            self._finding(each, records[codes == places[match_key(each.entity)]])
            for each in _significant(table)
            if _subject(each) not in told
        ]
        return Outcome(joined(found), tables={"entities.parquet": ENTITIES.validate(table)})

    def _leads(self, table: pd.DataFrame) -> pd.DataFrame:
        residuals, ratios = (
            table.filter(regex=f"^{prefix}").rename(columns=lambda n, p=prefix: n[len(p) :])
            for prefix in (_RESIDUAL, _RATIO)
        )
        return find_leads(table[_ENTITY], residuals, ratios, table[DATE].rename(self.date))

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


def find_leads(
    entity: pd.Series, residuals: pd.DataFrame, ratios: pd.DataFrame, dates: pd.Series
) -> pd.DataFrame:
    """Return the leans and bursts, strongest first, each kind with Bonferroni's correction.

    `residuals` are standardised, NaN where not judged, and come from a model that does not know the
    entity. `ratios` are actual over expected values; they only word the evidence. `effect` is a
    lean's mean residual beside other entities', or a burst's rate over the entity's usual one.
    """
    codes, spellings = categories(entity)
    named, names = codes >= 0, list(spellings.values())
    tests = []
    for name in residuals:
        values = (each[name].to_numpy(float)[named] for each in (residuals, ratios))
        tests.append(("lean", name, *find_leans(name, codes[named], *values)))
    bursts = find_bursts(codes[named], dates.to_numpy("M8[us]")[named])
    tests.append(("burst", dates.name or "date", *bursts))
    tried = {kind: sum(test[3] for test in tests if test[0] == kind) for kind, *_ in tests}
    found = [
        (names[lead.place], kind, variable, lead.records, lead.effect, p_value, lead.evidence)
        for kind, variable, leads, _ in tests
        for lead in leads
        if (p_value := lead.p_value * tried[kind]) <= ALPHA
    ]
    found.sort(key=lambda row: (row[5], -abs(row[4]), row[0]))
    return pd.DataFrame(found, columns=list(_COLUMNS)).astype(_COLUMNS)
