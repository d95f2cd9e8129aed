"""The flow that learns from verdicts."""

from typing import Any

from prefect import flow
from prefect.states import Completed, State

from micad.feedback.lesson import TooFewVerdicts
from micad.flows.nightly import dated
from micad.store.layout import Workspace
from micad.tasks.learning import gather_verdicts, publish_outcome, run_step
from micad.tasks.notices import notify_failure


@flow(name="micad-learn", flow_run_name=lambda: dated("learning"), persist_result=False)
def learn(workspace: str, config: str | None = None) -> State[Any]:
    """Learn from the verdicts, and make the new model current if it wins on held-out ones."""
    with notify_failure("learning", config):
        try:
            learning = gather_verdicts(Workspace(workspace), config)
            for name, step in learning.steps().items():
                run_step(name, step)
        except TooFewVerdicts as error:
            return Completed(name="TooFewVerdicts", message=str(error), data=str(error))
        outcome = learning.outcome()
        publish_outcome(outcome)
    name = "Completed" if outcome.version else "NoGain"
    return Completed(name=name, message=outcome.decision, data=outcome.text())
