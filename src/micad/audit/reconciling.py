"""The first sheet of the working papers: what was audited, and how that ties to its source."""

import math
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from micad.audit.population import Population
from micad.data.money import numbers_in
from micad.reading import redact
from micad.reading.rejected import read_rejected
from micad.store import history as stored
from micad.store.stage_files import REJECTED

Line = tuple[Any, ...]


def reconciliation(population: Population) -> tuple[list[str], list[Line]]:
    """Return the header and the lines of a table with the counts, and the sums of the money.

    A sum is of a column as its source has it, whatever its signs and currencies.
    """
    run, records, money = population.run, population.records, population.roles.money
    names = [*money.amount_columns, *filter(None, [money.converted])] if money else []

    def line(label: str, *tables: pd.DataFrame) -> Line:
        sums = [_sum(tables, name) for name in names]
        return (label, sum(map(len, tables)), *sums)

    lines = [line("Records audited", records)]
    if money and money.currency:
        by_currency = records.groupby(money.currencies(records))
        lines += [line(f"  in {code or 'no named currency'}", part) for code, part in by_currency]
    if population.period:
        lines.append(line("Outside the period, or without a date", population.outside))
    if population.is_history:
        lines.append(line("Records that the feed remembers", records, population.outside))
    else:
        rejected = read_rejected(run.folder / REJECTED, run.columns())
        lines.append(line("Rows rejected, with any lines of totals", rejected))
        lines.append(line("Rows in the source", records, population.outside, rejected))
    return ["", "Count", *(f"Sum of {name}" for name in names)], lines


def particulars(population: Population) -> list[Line]:
    """Return labelled facts on the audit, on the run, and on each table that went into it."""
    run, manifest = population.run, population.run.manifest
    lines: list[Line] = [
        ("Feed", run.feed.name),
        ("Period", f"{population.roles.date} {population.period}" if population.period else "All"),
        ("Latest run" if population.is_history else "Run", run.name),
        *(("Source", redact(source)) for source in manifest.sources),
        ("Hash of the input", manifest.input_hash or "None: it was read from a database"),
        ("Model", manifest.model_version or "Fitted on this table"),
    ]
    summary = run.summary()
    if not population.is_history:
        lines += [(f"Rejected: {cause}", count) for cause, count in summary.causes.items()]
    for table in summary.tables:
        lines.append((f"Table {table.name}", f"{table.records:,} records, SHA-256 {table.version}"))
    roles = population.roles.as_dict()
    lines += [(f"Role: {role}", name) for role, name in roles.items() if name]
    written = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by micad {version('micad')}"
    return [*lines, ("Written", written)]


def batches_of(population: Population) -> pd.DataFrame:
    """Return each run that a history's records came with, and how many of its rows are audited."""
    feed, audited, lines = population.run.feed, population.origins["run"].value_counts(), []
    with feed.workspace.database() as database:
        entries = stored.entries(database, feed.name)
    for entry in entries:
        run = feed.find_run(entry.run)
        rows = run.manifest.rows if run else {}
        lines.append(
            {
                "run": entry.run,
                "source": run.table_name if run else "Its run was pruned",
                "judged": "No: it trained the model" if entry.is_training else "Yes",
                "rows read": rows.get("read"),
                "rows rejected": rows.get("rejected"),
                "new or changed": entry.records,
                "audited here": audited.get(entry.run, 0),
                "hash of the input": entry.content,
            }
        )
    return pd.DataFrame(lines)


def _sum(tables: tuple[pd.DataFrame, ...], name: str) -> float:
    """Return the sum of a column over some tables, without the noise of binary fractions."""
    values = np.concatenate([numbers_in(table, name) for table in tables])
    return round(math.fsum(values[~np.isnan(values)]), 6)
