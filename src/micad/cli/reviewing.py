"""The commands that take in verdicts, and learn from them."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from micad.cli.options import HERE, Place


def review(
    file: Path,
    /,
    *,
    run: str | None = None,
    again: Annotated[bool, Parameter(negative="")] = False,
    place: Place = HERE,
) -> None:
    """Take in verdicts: a filled-in review.xlsx, or a table of ids and `anomaly` or `normal`.

    Parameters
    ----------
    file: CSV or a workbook, with a column `verdict` and the id column, `key` or `row`.
    run: The run whose records are meant. Without it, the newest that holds each.
    again: Let a file that was taken in before replace the verdicts given since.
    """
    from micad.feedback.intake import take_in

    print("\n".join(take_in(place.workspace(), file, run, again=again).lines()))


def learn(*, place: Place = HERE) -> None:
    """Learn from the verdicts and retune the weights. The new model becomes current if it wins."""
    from micad.cli.driving import prefect_ready
    from micad.tasks.learning import Learning

    workspace, config = place.workspace(), place.config_file()
    Learning(workspace, config)  # too few verdicts are an error here, unlike on a schedule
    with prefect_ready(workspace):
        from micad.flows import learning as flows
        from micad.runtime.launch import launch

        print(launch(flows.learn, workspace, config=config and str(config)))
