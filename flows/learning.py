"""The Prefect flow that learns from a feed's verdicts."""

from typing import Any

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, State

from micad.feedback.training import TooFewVerdicts
from micad.flows.learning_stages import learn_from_verdicts
from micad.runtime.notices import Notifier
from micad.runtime.prefect_runner import PrefectRunner
from micad.runtime.scheduling import SCHEDULED_FLOW, dated_name
from micad.runtime.supervision import supervised
from micad.store.feed_choice import choose_feed
from micad.store.workspace import Workspace


@flow(name="micad-learn", flow_run_name=lambda: dated_name("learning"), **SCHEDULED_FLOW)
def learn(workspace: str, config: str | None = None, feed: str | None = None) -> State[Any]:
    """Learn from the verdicts, and make the new model current if it wins on held-out ones."""
    chosen = choose_feed(Workspace(workspace), config, feed)
    notifier = Notifier(chosen, config)
    runner = PrefectRunner(shares_values=notifier.shares_values, early_ends=(TooFewVerdicts,))
    with supervised(notifier, "learning"), runner.in_use():
        try:
            outcome = learn_from_verdicts(chosen, config)
        except TooFewVerdicts as error:  # waiting for verdicts is no failure
            return Completed(name="TooFewVerdicts", message=str(error), data=str(error))
        for name, page in outcome.artifacts().items():
            description = name.replace("-", " ").capitalize()
            create_markdown_artifact(page, f"micad-learn-{name}", description)
    state = "Completed" if outcome.version else "NoGain"
    return Completed(name=state, message=outcome.decision, data=outcome.text())
