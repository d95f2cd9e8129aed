"""A run's named tests and its sample: their hits, making cases of those, and the working papers."""

from datetime import date
from functools import lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, BeforeValidator
from starlette.background import BackgroundTask

from micad.app.site import Visit, Visiting, redirect
from micad.audit.named_tests import TestResult, hits_with_records, run_tests
from micad.audit.papers import sample_lines, write_papers
from micad.audit.population import Period, Population, population_of, settings_now
from micad.audit.raising import make_cases
from micad.audit.sample_review import ReviewedSample, reviewed_sample
from micad.audit.sandbox import RECORD
from micad.cases.values import shown_values
from micad.config import InputError
from micad.store.cases import case_of_row
from micad.store.files import remove
from micad.store.workspace import Workspace

_PAGE = 50

router = APIRouter()
Page = Annotated[int, Query(ge=1)]
Day = Annotated[date | None, BeforeValidator(lambda text: text or None)]


@router.get("/runs/{name}/tests")
def tests_page(visit: Visiting, name: str) -> Response:
    """List each test with its rule, its population and its result."""
    population, results = _tested(visit, name)
    return visit.page("tests", run=population.run, population=population, results=results)


@router.get("/runs/{name}/tests/{number}")
def hits_page(visit: Visiting, name: str, number: int, page: Page = 1) -> Response:
    """List the hits of the test with this number, from 1."""
    population, result = _result(visit, name, number)
    return _list_page(visit, population, result.hits, page, result=result)


class Hit(BaseModel):
    """The form that names the `record` to make a case of, by its place in its population."""

    record: int


@router.post("/runs/{name}/tests/{number}")
def make_case_of_hit(visit: Visiting, name: str, number: int) -> Response:
    """Give one hit a case, unless it has one, and go there."""
    population, result = _result(visit, name, number)
    place = Hit.model_validate(visit.form).record
    if not (result.lists_records and (result.hits[RECORD] == place).any()):
        raise InputError("That record is no hit of this test. Load the list again.")
    reason = f"A hit of the test “{result.test.name}”. {result.test.rule}".strip()
    return redirect(f"/cases/{make_cases(population, [place], reason, visit.user)[0]}")


@router.get("/runs/{name}/sample")
def sample_page(visit: Visiting, name: str, page: Page = 1) -> Response:
    """Show the monetary-unit sample, with its verdicts so far and its bound."""
    population, sample = _sampled(visit, name)
    figures = sample_lines(population, sample)
    return _list_page(visit, population, sample.items, page, figures=figures)


@router.post("/runs/{name}/sample")
def make_cases_of_sample(visit: Visiting, name: str) -> Response:
    """Give each record of the sample a case, so that it can get a verdict."""
    population, sample = _sampled(visit, name)
    reason = "Drawn for the monetary-unit sample. Check it against its documents."
    make_cases(population, sample.items[RECORD].tolist(), reason, visit.user)
    return redirect(f"/runs/{name}/sample")


@router.get("/runs/{name}/audit.xlsx")
def download_papers(visit: Visiting, name: str, first: Day = None, last: Day = None) -> Response:
    """Send the working papers of the run or, given a period, of that in its feed's history."""
    period = Period(first, last)
    population = population_of(visit.run(name), period, visit.site.config, whole_feed=bool(period))
    folder = Path(mkdtemp(prefix=".download-", dir=visit.workspace.folder("staging")))
    try:
        write_papers(population, folder / "audit.xlsx")
    except BaseException:
        remove(folder)
        raise
    tidy_up = BackgroundTask(remove, folder)
    return FileResponse(folder / "audit.xlsx", filename=f"{name}-audit.xlsx", background=tidy_up)


def _list_page(
    visit: Visit, population: Population, hits: pd.DataFrame, page: int, **values: object
) -> Response:
    """Return one page of some hits, each with its record's values and its case."""
    shown = hits[(page - 1) * _PAGE : page * _PAGE]
    table = hits_with_records(population, shown)
    lines = [list(map(_as_shown, line)) for line in table.astype(object).to_numpy()]
    places, cases = shown[RECORD].tolist() if RECORD in shown else [], {}
    if places:
        money = population.roles.money
        own = shown_values(
            population.columns, population.records.take(places), money.columns if money else ()
        )
        added = table.shape[1] - len(population.columns)
        for line, record in zip(lines, own, strict=True):
            line[added:] = [record.get(column.name, "") for column in population.columns]
        with visit.database() as database:
            for place, origin in zip(
                places, population.origins.take(places).to_numpy(), strict=True
            ):
                cases[place] = case_of_row(database, *origin)
    return visit.page(
        "hits",
        **{"result": None, "figures": None, **values},
        run=population.run,
        header=list(table),
        lines=lines,
        places=places,
        cases=cases,
        page=page,
        more=page * _PAGE < len(hits),
    )


def _as_shown(value: object) -> str:
    """Return a value that a test has worked out, as text."""
    if isinstance(value, float) and not pd.isna(value):
        return f"{value:.4f}" if 0 < abs(value) < 0.1 else f"{value:,.2f}"
    return "" if pd.isna(value) is True else str(value).removesuffix(" 00:00:00")


def _result(visit: Visit, name: str, number: int) -> tuple[Population, TestResult]:
    population, results = _tested(visit, name)
    if not 1 <= number <= len(results):
        raise HTTPException(404, "There is no such test.")
    return population, results[number - 1]


def _sampled(visit: Visit, name: str) -> tuple[Population, ReviewedSample]:
    population, _ = _tested(visit, name)
    sample = reviewed_sample(population)
    if sample is None:
        raise HTTPException(404, "This table has no positive amount, so it has no such sample.")
    return population, sample


def _tested(visit: Visit, name: str) -> tuple[Population, list[TestResult]]:
    """Return a run's records and results, which are kept until the run or the settings change."""
    run, config = visit.run(name), visit.site.config
    state = run.manifest.model_dump_json() + settings_now(run, config).model_dump_json()
    return _cached_tests(visit.workspace.root, run.name, config, state)


@lru_cache(maxsize=1)
def _cached_tests(
    root: Path, name: str, config: Path | None, state: str
) -> tuple[Population, list[TestResult]]:
    """Return what `_tested` does. `state` only keys the cache."""
    population = population_of(Workspace(root).run(name), config=config)
    return population, run_tests(population)
