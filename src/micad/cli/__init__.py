"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable

from cyclopts import App, CycloptsError, Parameter

from micad.cli import (
    auditing,
    correcting,
    explaining,
    judging,
    listing,
    operating,
    reviewing,
    serving_app,
)

_RESUME = "`micad resume` finishes a run that was under way."

app = App(
    name="micad",
    help="Find the records in a table that are worth checking, and the wrong value in each.",
    default_parameter=Parameter(negative=""),
    result_action="return_value",
)
COMMANDS: tuple[Callable[..., object], ...] = (
    judging.demo,
    judging.run,
    serving_app.open,
    judging.init,
    judging.train,
    judging.score,
    explaining.explain,
    listing.models,
    listing.runs,
    listing.cases,
    judging.resume,
    reviewing.review,
    reviewing.learn,
    correcting.correct,
    auditing.audit,
    operating.serve,
    operating.nightly,
    operating.retrain,
    operating.prune,
    serving_app.users,
)
for place, command in enumerate(COMMANDS):
    if isinstance(command, App):
        command.sort_key = place
        app.command(command)
    else:
        app.command(command, sort_key=place)


def main() -> None:
    """Exit with 0 when done, 2 for bad input or settings, and 1 for anything else."""
    # Collecting cycles at Python's pace, and once more at the end, costs a fifth of a small run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        command, arguments, _ = app.parse_args(exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    log = logging.getLogger("micad")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        command(*arguments.args, **arguments.kwargs)
    except KeyboardInterrupt:
        sys.exit(f"micad: interrupted. {_RESUME}")
    except BrokenPipeError:  # the reader has had enough, as `head` has
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        sys.exit(f"micad: {error}. Once that is mended, {_RESUME}")
    except ValueError as error:
        from micad.config import InputError

        if not isinstance(error, InputError):
            raise
        print(f"micad: {error}", file=sys.stderr)
        sys.exit(2)
