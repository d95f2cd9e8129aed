"""Collective outliers: entities whose records are odd together, though each may look sound."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from micad import wording
from micad.checks.across.bursts import find_bursts
from micad.checks.across.leans import ALPHA, find_leans
from micad.checks.base import (
    STRONG,
    Batch,
    CheckAcross,
    Outcome,
    Reference,
    Shuffle,
    Subject,
    findings,
    joined,
)
from micad.checks.conditional.plan import CalibratedPlan
from micad.checks.conditional.residuals import EntityResiduals
from micad.checks.history import DATE, MOST_RELATED, related
from micad.core.encoding import cell_hashes, encode
from micad.core.plain import stored
from micad.core.variables import categories
from micad.schemas.columns import KEY, ROW, match_key
from micad.schemas.facts import Burst, Lean, OddEntity
from micad.schemas.outputs import ENTITIES
from micad.schemas.recipe import Recipe

# A column that the check collects, and the prefixes of two for each variable.
_ENTITY, _RESIDUAL, _RATIO = "entity", "residual of ", "ratio of "
_SIGNIFICANT = 0.01  # the corrected p-value under which a lean or a burst is a case


@dataclass(frozen=True)
class _Pattern:
    """A lean or a burst: a row of `entities.parquet`, with `facts` in place of its sentence.

    Its `p_value` is corrected for the number of tests.
    """

    entity: str
    variable: str
    effect: float
    p_value: float
    facts: Lean | Burst

    @property
    def kind(self) -> str:
        """`lean` or `burst`."""
        return "lean" if isinstance(self.facts, Lean) else "burst"

    @property
    def identity(self) -> tuple[str, str, date | None]:
        """What it is known by from night to night: its entity, its variable and a burst's day."""
        day = self.facts.start.date() if isinstance(self.facts, Burst) else None
        return match_key(self.entity), self.variable, day


@stored
class Entities(CheckAcross):
    """Finds leans and bursts, over the batch and its history. Each is a finding on one record.

    Attributes:
        entity: The column that names the entities.
        date: The column by which bursts are timed, if there is one.
        residuals: Models of the `tested` variables that do not know the entity.
        variables: All the model's variables.
        tested: Those that are tested for a lean.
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
        """Fit the models of the residuals. Return None if the table has no entity.

        A party that was found from the data is tested for a lean in the amount alone.
        """
        recipe, roles, variables = reference.recipe, reference.roles, reference.engine.variables
        if not roles.entity:
            return None
        plan = reference.plan
        if not isinstance(plan, CalibratedPlan):
            plan = CalibratedPlan(variables, encode(variables, recipe.reference))
        # Of several dates, the latest tells when a record came in.
        dates = [variable.name for variable in variables if variable.kind == "date"]
        latest = max(dates, key=lambda name: recipe.reference[name].median(), default=None)
        tested = recipe.variables
        if "entity" in roles.inferred:
            tested = [str(roles.amount or roles.unit_price or roles.debit)]
        residuals = EntityResiduals.fit(plan, roles.entity, tested)
        return cls(roles.entity, roles.date or latest, residuals, recipe.variables, tested)

    @property
    def needs(self) -> list[str]:
        """The entity and all variables."""
        return [self.entity, *self.variables]

    def collect(self, batch: Batch) -> pd.DataFrame:
        """Return each record's entity and date, and a residual and a ratio for each variable."""
        records = batch.records
        dates = records[self.date] if self.date else pd.Series(pd.NaT, records.index, "M8[us]")
        identities = {
            ROW: records[ROW],
            KEY: batch.record_hashes([*self.variables, batch.recipe.id]),
            _ENTITY: records.reindex(columns=[self.entity])[self.entity].astype("str"),
            DATE: dates,
        }
        residuals, ratios = self.residuals.residuals(self.variables, batch.raw)
        parts = [
            pd.DataFrame(identities),
            residuals.filter(self.tested).astype("float32").add_prefix(_RESIDUAL),
            ratios.filter(self.tested).astype("float32").add_prefix(_RATIO),
        ]
        return pd.concat(parts, axis=1)

    def shuffles(self) -> list[Shuffle]:
        """Split a large batch by entity."""
        return [Shuffle(lambda table: cell_hashes(table[_ENTITY]), self.compare)]

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """Return the table of this batch's entities that lean or burst, and findings on them.

        What the history shows without this batch has been a case already, and gets no finding.
        """
        patterns = self._patterns_in(pd.concat([history, records]) if len(history) else records)

        codes, spellings = categories(records[_ENTITY])
        code_of = {key: code for code, key in enumerate(spellings)}
        patterns = [pattern for pattern in patterns if match_key(pattern.entity) in code_of]
        may_be_old = len(history) and any(pattern.p_value < _SIGNIFICANT for pattern in patterns)
        earlier = self._patterns_in(history) if may_be_old else []
        reported = {pattern.identity for pattern in earlier if pattern.p_value < _SIGNIFICANT}
        tables = [
            self._finding(pattern, records[codes == code_of[match_key(pattern.entity)]])
            for pattern in patterns
            if pattern.p_value < _SIGNIFICANT and pattern.identity not in reported
        ]
        entities = ENTITIES.validate(_as_table(patterns))
        return Outcome(joined(tables), tables={"entities.parquet": entities})

    def _patterns_in(self, collected: pd.DataFrame) -> list[_Pattern]:
        """Return the leans and bursts among collected records."""
        residuals = _with_prefix(collected, _RESIDUAL)
        ratios = _with_prefix(collected, _RATIO)
        dates = collected[DATE].rename(self.date)
        return _find_patterns(collected[_ENTITY], residuals, ratios, dates)

    def _finding(self, pattern: _Pattern, records: pd.DataFrame) -> pd.DataFrame:
        """Return a finding on that one of an entity's `records` which shows its pattern best."""
        if isinstance(pattern.facts, Lean):
            shows_it = np.sign(pattern.effect) * records[_RESIDUAL + pattern.variable]
        else:
            shows_it = records.groupby(records[DATE].dt.floor("D"))[ROW].transform("size")
        best, *others = records[ROW][shows_it.fillna(-np.inf).nlargest(MOST_RELATED + 1).index]
        # Half the log of how far the p-value is under the limit, up to half of STRONG again.
        surprise = np.log(_SIGNIFICANT / max(pattern.p_value, 1e-300))
        return findings(
            pattern.kind,
            [best],
            STRONG + min(surprise, STRONG) / 2,
            subject=Subject.PARTY,
            about=[[self.entity]],
            related=[[related({ROW: row}) for row in others]],
            facts=OddEntity(self.entity, pattern.entity, pattern.facts),
        )


def find_leads(
    entity: pd.Series, residuals: pd.DataFrame, ratios: pd.DataFrame, dates: pd.Series
) -> pd.DataFrame:
    """Return the leans and bursts as the table `entities.parquet`, the strongest first.

    Args:
        entity: Each record's entity.
        residuals: A column for each variable. They are standardised, NaN where not judged, and
            come from a model that does not know the entity.
        ratios: The actual over the expected values, which only give a lean's size in percent.
        dates: Each record's date.
    """
    return _as_table(_find_patterns(entity, residuals, ratios, dates))


def _find_patterns(
    entity: pd.Series, residuals: pd.DataFrame, ratios: pd.DataFrame, dates: pd.Series
) -> list[_Pattern]:
    """Return what `find_leads` tabulates. Each kind has its own Bonferroni correction."""
    codes, spellings = categories(entity)
    is_named, names = codes >= 0, list(spellings.values())
    codes = codes[is_named]

    leans, lean_tests = [], 0
    for variable in residuals:
        its_residuals = residuals[variable].to_numpy(float)[is_named]
        its_ratios = ratios[variable].to_numpy(float)[is_named]
        leads, tests = find_leans(variable, codes, its_residuals, its_ratios)
        leans += [(variable, lead) for lead in leads]
        lean_tests += tests
    bursts, burst_tests = find_bursts(codes, dates.to_numpy("M8[us]")[is_named])

    patterns = [
        _Pattern(names[lead.entity], variable, lead.effect, lead.p_value * lean_tests, lead.facts)
        for variable, lead in leans
    ]
    date_name = str(dates.name or "date")
    patterns += [
        _Pattern(names[lead.entity], date_name, lead.effect, lead.p_value * burst_tests, lead.facts)
        for lead in bursts
    ]
    listed = [pattern for pattern in patterns if pattern.p_value <= ALPHA]
    listed.sort(key=lambda pattern: (pattern.p_value, -abs(pattern.effect), pattern.entity))
    return listed


def _as_table(patterns: list[_Pattern]) -> pd.DataFrame:
    """Return the patterns as the table `entities.parquet`."""
    sentences = [wording.sentence(pattern.facts) + "." for pattern in patterns]
    return pd.DataFrame(
        {
            "entity": pd.array([pattern.entity for pattern in patterns], "str"),
            "kind": pd.array([pattern.kind for pattern in patterns], "str"),
            "variable": pd.array([pattern.variable for pattern in patterns], "str"),
            "records": np.array([pattern.facts.records for pattern in patterns], np.int64),
            "effect": np.array([pattern.effect for pattern in patterns], float),
            "p_value": np.array([pattern.p_value for pattern in patterns], float),
            "evidence": pd.array(sentences, "str"),
        }
    )


def _with_prefix(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """Return the columns whose names have this prefix, under their names without it."""
    return table.filter(regex=f"^{prefix}").rename(columns=lambda name: name.removeprefix(prefix))
