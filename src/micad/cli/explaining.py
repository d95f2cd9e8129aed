"""The command that describes one record."""

from micad.cli.options import HERE, Place


def explain(
    id: str | None = None, /, *, run: str | None = None, row: int | None = None, place: Place = HERE
) -> None:
    """Describe one record: its values, what was expected, and comparable records.

    Args:
        id: The record's id. In a table without an id column, its row.
        run: The run to look in. Without it, the latest finished one that has the record.
        row: The record's place among the table's data rows, counted from 0.
    """
    from micad import explain as explaining
    from micad.report.terminal import case_lines, print_lines

    feed = place.chosen_feed(run=run)
    summary, cases = explaining.explain(feed, id, run=run, row=row)
    its_run = feed.workspace.run(summary.run)
    lines = [f"{len(cases):,} records have this id.", ""] if len(cases) > 1 else []
    for case in cases:
        decided = explaining.decided(its_run, case.row)
        lines += [*case_lines(case, summary, decided), ""]
    print_lines(lines[:-1])  # a blank line stands only between cases
