"""Running the standard tests and the user's own on a population."""

import tomllib
from contextlib import closing
from dataclasses import dataclass, field
from importlib.resources import files

import pandas as pd

from micad.audit.population import Population
from micad.audit.sandbox import RECORD, Sandbox
from micad.config import InputError
from micad.config.audit import NamedTest
from micad.report.words import counted

_LACKING = {
    "amount": "The table has no amount (setting: amount).",
    "party": "The table has no party (setting: entity).",
    "day": "The table has no date (setting: date).",
    "entered": "The table has no day of entry (setting: entered).",
    "user": "The table has no user (setting: user).",
    "serial": "The table has no number of its own (setting: document or id).",
    "journal": "The table is no journal.",
    "document": "The table has no number for its entries (setting: document).",
    "text": "The table has no text.",
}


class StandardTest(NamedTest):
    """A test that comes with micad. `tests.toml` describes the further keys."""

    needs: list[str] = []
    verdict: str = ""


@dataclass
class TestResult:
    """What one test found.

    Attributes:
        population: The number of records that it was run on; None if it did not run.
        outcome: The number of hits, or its verdict, or why it did not run, in words.
        hits: The rows of its query. Where they are records, RECORD says which.
    """

    test: NamedTest
    population: int | None
    outcome: str
    hits: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def lists_records(self) -> bool:
        """Whether each hit is a record."""
        return RECORD in self.hits


def run_tests(population: Population) -> list[TestResult]:
    """Return the result of each standard test, and then of each of the user's."""
    standard = tomllib.loads(files("micad.audit").joinpath("tests.toml").read_text("utf-8"))
    tests = [*standard["tests"], *(test.model_dump() for test in population.settings.tests)]
    with closing(Sandbox(population)) as sandbox:
        return [_result(StandardTest(**test), sandbox, population) for test in tests]


def hits_with_records(population: Population, hits: pd.DataFrame) -> pd.DataFrame:
    """Return hits as they are shown: where each record lies, the test's columns, then its own."""
    if RECORD not in hits:
        return hits
    places = hits[RECORD].to_numpy()
    where = pd.DataFrame({"run": population.origins["run"], "row": population.rows})
    where = where if population.is_history else where[["row"]]
    records = population.records.take(places)[[column.name for column in population.columns]]
    added = hits.drop(columns=[RECORD, *records], errors="ignore")
    parts = (where.take(places), added, records)
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def _result(test: StandardTest, sandbox: Sandbox, population: Population) -> TestResult:
    if lacking := [role for role in test.needs if role not in sandbox.known_roles]:
        return TestResult(test, None, f"Not run. {_LACKING[lacking[0]]}")
    try:
        count = sandbox.choose_population(test.where)
        hits = sandbox.find_hits(test.sql)
        if RECORD in hits and not hits[RECORD].isin(population.records.index).all():
            raise InputError(f"Its column {RECORD} has values that are no record's.")
        verdict = sandbox.value(test.verdict) if test.verdict else None
    except InputError as error:
        return TestResult(test, None, f"Not run. {error}")
    hits = hits.astype({RECORD: "int64"}) if RECORD in hits else hits
    return TestResult(test, count, verdict or counted(len(hits), "hit"), hits)
