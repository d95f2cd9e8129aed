"""The flow that learns from verdicts."""

from typing import Any

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, State

from micad.feedback.training import TooFewVerdicts
from micad.flows.nightly import dated
from micad.store.layout import Workspace
from micad.tasks.learning import Learning
from micad.tasks.notices import notify_failure
from micad.tasks.orchestration import as_task


@flow(name="micad-learn", flow_run_name=lambda: dated("learning"), persist_result=False)
def learn(workspace: str, config: str | None = None) -> State[Any]:
    """Learn from the verdicts, and make the new model current if it wins on held-out ones."""
    with notify_failure("learning", config):
        try:
            learning = Learning(Workspace(workspace), config)
        except TooFewVerdicts as error:  # waiting for verdicts is no failure
            return Completed(name="TooFewVerdicts", message=str(error), data=str(error))
        as_task("gather-verdicts", lambda: f"{len(learning.set.table):,} verdicts")
        as_task("find-leaks", learning.find_leaks)
        as_task("cross-validate", learning.cross_validate)
        as_task("fit", learning.fit)
        as_task("publish", learning.publish)
        outcome = learning.outcome()
        for name, page in outcome.artifacts().items():
            create_markdown_artifact(
                page, f"micad-learn-{name}", name.replace("-", " ").capitalize()
            )
    name = "Completed" if outcome.version else "NoGain"
    return Completed(name=name, message=outcome.decision, data=outcome.text())
