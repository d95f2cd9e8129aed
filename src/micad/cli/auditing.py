"""The command that writes the working papers."""

from datetime import date
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from micad.cli.options import HERE, Place


def audit(
    run: str | None = None,
    /,
    *,
    to: Path,
    first: Annotated[date | None, Parameter(name="--from")] = None,
    last: Annotated[date | None, Parameter(name="--until")] = None,
    place: Place = HERE,
) -> None:
    """Write the working papers: totals, named tests with every hit, the cases and a sample.

    Args:
        run: Its name. Without one, the latest run; or with a period, all that the feed remembers.
        to: The workbook, an .xlsx file.
        first: The first day of a period, by the records' own dates.
        last: Its last day.
    """
    from micad.audit.papers import write_papers
    from micad.audit.population import Period, population_of

    chosen, period = place.finished_run(run), Period(first, last)
    population = population_of(chosen, period, place.config, whole_feed=bool(period and not run))
    for result in write_papers(population, to):
        print(f"{result.test.name}: {result.outcome}")
    print(f"Wrote {to}, on {len(population.records):,} records.")
