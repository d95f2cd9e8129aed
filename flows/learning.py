"""The flow that learns from verdicts."""

from typing import Any

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, State

from micad.feedback.training import TooFewVerdicts
from micad.flows.nightly import SCHEDULED, dated
from micad.store.layout import Workspace
from micad.tasks.learning import Learning
from micad.tasks.orchestration import PrefectRunner
from micad.tasks.supervision import shares_values, supervised


@flow(name="micad-learn", flow_run_name=lambda: dated("learning"), **SCHEDULED)
def learn(workspace: str, config: str | None = None) -> State[Any]:
    """Learn from the verdicts, and make the new model current if it wins on held-out ones."""
    home, runner = Workspace(workspace), PrefectRunner(shares_values(config))
    with supervised(home, "learning", config):
        try:
            learning = Learning(home, config)
        except TooFewVerdicts as error:  # waiting for verdicts is no failure
            return Completed(name="TooFewVerdicts", message=str(error), data=str(error))
        runner.do("gather-verdicts", lambda: f"{len(learning.set.table):,} verdicts")
        runner.do("find-leaks", learning.find_leaks)
        runner.do("cross-validate", learning.cross_validate)
        runner.do("fit", learning.fit)
        runner.do("publish", learning.publish)
        outcome = learning.outcome()
        for name, page in outcome.artifacts().items():
            create_markdown_artifact(
                page, f"micad-learn-{name}", name.replace("-", " ").capitalize()
            )
    name = "Completed" if outcome.version else "NoGain"
    return Completed(name=name, message=outcome.decision, data=outcome.text())
