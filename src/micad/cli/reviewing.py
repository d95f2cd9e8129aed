"""The commands that take in verdicts, and learn from them."""

from pathlib import Path

from micad.cli.options import HERE, Place


def review(
    file: Path, /, *, run: str | None = None, again: bool = False, place: Place = HERE
) -> None:
    """Take in verdicts: a filled-in review.xlsx, or a table of ids and `anomaly` or `normal`.

    Args:
        file: CSV or a workbook, with a column `verdict` and the id column, `key` or `row`.
        run: The run whose records are meant. Without it, the newest that holds each.
        again: Let a file that was taken in before replace the verdicts given since.
    """
    from micad.cli.driving import export_verdicts
    from micad.feedback.intake import take_in
    from micad.report.page import refresh_pages
    from micad.store.database import transaction
    from micad.store.decisions import last_verdict

    workspace = place.workspace()
    with transaction(workspace.root) as database:
        before = last_verdict(database)
    print("\n".join(take_in(workspace, file, run, again=again).lines()))
    refresh_pages(workspace, before)
    export_verdicts(workspace, place.config_file())


def learn(*, place: Place = HERE) -> None:
    """Learn from the verdicts and retune the weights. The new model becomes current if it wins."""
    from micad.cli.driving import prefect_ready, wants_prefect
    from micad.core.escaping import terminal_text
    from micad.feedback.training import TooFewVerdicts
    from micad.tasks.learning import Learning, leave_out_kinds

    workspace, config = place.workspace(), place.config_file()
    for kind in (kinds := leave_out_kinds(workspace)):
        print(terminal_text(f"Left out from the next run on, as it was always dismissed: {kind}."))
    try:
        learning = Learning(workspace, config)
    except TooFewVerdicts as error:
        if not kinds:  # too few verdicts are an error here, unlike on a schedule
            raise
        print(f"No new model. {error}")
        return
    if not wants_prefect(workspace, config):
        print(learning.run().text())
        return
    with prefect_ready(workspace):
        from micad.flows import learning as flows
        from micad.runtime.launch import launch

        print(launch(flows.learn, workspace, config=config and str(config)).result())
