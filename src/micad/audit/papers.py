"""The working papers: one workbook for an audit file."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter

from micad.audit.case_lists import cases_and_actions
from micad.audit.checks_run import checks_of
from micad.audit.named_tests import TestResult, hits_with_records, run_tests
from micad.audit.population import Population
from micad.audit.reconciling import Line, batches_of, particulars, reconciliation
from micad.audit.sample_review import ReviewedSample, reviewed_sample
from micad.config import InputError, parse_settings
from micad.config.settings import ModelSettings
from micad.reading import redact
from micad.report.sheets import SheetCell, TypedWriter
from micad.schemas.findings import as_text
from micad.store.files import atomic

SHEET_ROWS = 1_000_000  # of a list on one sheet; Excel has room for a few lines more
_LONGEST_TITLE = 24  # letters of a sheet's name, which has 31 with its numbers
_WIDTHS = {"reason": 70, "text": 50, "run": 30, "when": 26, "Rule": 70, "Result": 50, "SQL": 70}
_WIDTHS |= {"Test": 26, "Population": 40, "Looks for": 60, "Setting": 30, "Value": 60}


def write_papers(population: Population, path: Path) -> list[TestResult]:
    """Write the workbook, and return the results of its tests."""
    if path.suffix.lower() != ".xlsx" or not path.absolute().parent.is_dir():
        raise InputError(f"{path} cannot be written. Name an .xlsx file in a folder that exists.")
    if str(path.resolve()) in (
        str(Path(name).resolve()) for name in population.run.manifest.sources
    ):
        raise InputError(f"{path} is the table that is audited. Choose another name.")
    results, sample = run_tests(population), reviewed_sample(population)
    cases, actions = cases_and_actions(population)
    titles = [f"{n} {_title(result.test.name)}" for n, result in enumerate(results, start=1)]
    codes = {column.name for column in population.columns if column.kind == "id"}

    with atomic(path) as draft, draft.open("wb") as stream:
        options = {"constant_memory": True, "tmpdir": draft.parent, "use_zip64": True}
        with xlsxwriter.Workbook(stream, options) as book:
            _write_summary(book, population)
            if population.is_history:
                _write_list(book, "Batches", batches_of(population))
            _write_list(book, "Settings", _settings_table(population))
            _write_list(book, "Tests", _tests_table(results, titles))
            checks = pd.DataFrame(
                checks_of(population.model), columns=["Check", "Looks for", "Result"]
            )
            _write_list(book, "Checks", checks)
            _write_list(book, "Cases", cases)
            _write_list(book, "Actions", actions)
            if sample:
                items = hits_with_records(population, sample.items)
                _write_list(book, "Sample", items, sample_lines(population, sample), codes)
            for title, result in zip(titles, results, strict=True):
                if result.population is not None:
                    hits = hits_with_records(population, result.hits)
                    above = [(result.test.name,), (result.test.rule,), (result.outcome,)]
                    _write_list(book, title, hits, above, codes)
    return results


def sample_lines(population: Population, reviewed: ReviewedSample) -> list[Line]:
    """Return the labelled figures of a sample, with its bound or with what that waits for."""
    settings, sample, bound = population.settings.audit, reviewed.sample, reviewed.bound
    lines: list[Line] = [
        ("Sum of the positive amounts", round(sample.book_value, 2)),
        ("Records left out: 0, negative, blank or without a rate", reviewed.left_out),
        ("Units drawn", settings.sample_size),
        ("Interval", round(sample.interval, 2)),
        ("Seed", settings.seed),
        ("First unit", round(sample.start, 2)),
        ("Records drawn", len(reviewed.items)),
        ("Still without a verdict", reviewed.undecided),
    ]
    upper = f"Upper bound on overstatement, at {100 * settings.confidence:g}% confidence"
    if bound is None:
        return [*lines, (upper, "Once each record has a verdict")]
    projected = ("Projected overstatement", round(bound.projected, 2))
    return [*lines, projected, (upper, round(bound.upper, 2))]


def _write_summary(book: xlsxwriter.Workbook, population: Population) -> None:
    writer, (header, lines) = TypedWriter(book, "Summary"), reconciliation(population)
    writer.sheet.set_column(0, 0, 44)
    writer.sheet.set_column(1, len(header), 22)
    writer.write_line(0, [SheetCell(name, "header") for name in header])
    for number, (label, count, *sums) in enumerate(lines, start=1):
        cells = [SheetCell(label), SheetCell(count, "count")]
        writer.write_line(number, cells + [SheetCell(total, "money") for total in sums])
    for number, line in enumerate(particulars(population), start=len(lines) + 2):
        writer.write_line(number, [SheetCell(value) for value in line])


def _write_list(
    book: xlsxwriter.Workbook,
    title: str,
    table: pd.DataFrame,
    above: Sequence[Line] = (),
    codes: Collection[str] = (),
) -> None:
    """Write a table on a sheet, and on further ones if it is too long for one.

    Args:
        above: Lines that stand over it.
        codes: The columns whose numbers are text, so that they keep all their digits.
    """
    starts = range(0, max(len(table), 1), SHEET_ROWS)
    for part, start in enumerate(starts, start=1):
        writer = TypedWriter(book, title if part == 1 else f"{title} {part}")
        lines = [*above, *([(f"Sheet {part} of {len(starts)}",)] if len(starts) > 1 else [])]
        for place, name in enumerate(table.columns):
            writer.sheet.set_column(
                place, place, _WIDTHS.get(name, min(max(len(name) + 4, 14), 30))
            )
        for number, (label, *values) in enumerate(lines):
            gap = [SheetCell(None)] * 3 if values else []  # so that a long label can be read
            writer.write_line(number, [SheetCell(label), *gap, *map(SheetCell, values)])
        first, rows = len(lines) + bool(lines), table[start : start + SHEET_ROWS]
        writer.write_line(first, [SheetCell(name, "header") for name in table.columns])
        for number, line in enumerate(_plain_lines(rows, codes), start=first + 1):
            writer.write_line(number, [SheetCell(value) for value in line])
        writer.sheet.autofilter(first, 0, first + len(rows), max(table.shape[1] - 1, 0))


def _plain_lines(table: pd.DataFrame, codes: Collection[str]) -> Iterable[Sequence[Any]]:
    """Return a table's rows as Python's values, with None for a blank."""
    columns = []
    for name, column in table.items():
        values = column.astype(object).where(column.notna(), None).tolist()
        columns.append(list(map(as_text, values)) if name in codes else values)
    return zip(*columns, strict=True)


def _title(name: str) -> str:
    """Return a test's name as far as a sheet can have it."""
    return re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", name)[:_LONGEST_TITLE].strip("' ")


def _tests_table(results: list[TestResult], titles: list[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Test": result.test.name,
            "Result": result.outcome,
            "Hits": len(result.hits) if result.population is not None else None,
            "Records tested": result.population,
            "Population": result.test.population,
            "Rule": result.test.rule,
            "Sheet": title if result.population is not None else None,
            "SQL": result.test.sql.strip(),
        }
        for result, title in zip(results, titles, strict=True)
    )


def _settings_table(population: Population) -> pd.DataFrame:
    """Return the settings that the run was given, and those under which it is audited."""
    of_audit = {"audit", "holidays", "approval_limits"}
    of_run = parse_settings(population.run.manifest.settings).only(ModelSettings)
    settings = of_run.model_dump(mode="json") | population.settings.model_dump(
        mode="json", include=of_audit
    )
    return pd.DataFrame(_flattened(settings), columns=["Setting", "Value"], dtype=object)


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[Line]:
    """Yield the dotted name and the value of each setting that has one, without any password."""
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, list | bool):
            yield prefix + name, json.dumps(value, ensure_ascii=False)
        elif value is not None:
            yield prefix + name, redact(value) if isinstance(value, str) else value
