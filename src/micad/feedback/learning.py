"""Learning in a workspace: which model to start from, and what becomes of the new one."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from micad.detectors.model import Model
from micad.feedback.lesson import FEWEST_OF_EACH, Lesson, TooFewVerdicts
from micad.feedback.outcome import Outcome, Weight
from micad.feedback.verdicts import latest_verdicts, reviewed_records
from micad.stages.request import given_settings, over_model
from micad.store.files import remove
from micad.store.layout import Workspace
from micad.store.models import load_model, publish, save_model


class Learning:
    """Raises TooFewVerdicts at once where there is nothing to learn. Each step returns a line."""

    def __init__(self, workspace: Workspace, config: Path | str | None = None) -> None:
        given, verdicts = given_settings(config, {}), latest_verdicts(workspace)
        if verdicts.empty:
            raise TooFewVerdicts(
                f"There is no verdict in {workspace.root}. Learning needs at least {FEWEST_OF_EACH}"
                " of each kind, 'anomaly' and 'normal'. Take them in with `micad review FILE`."
            )
        self.workspace, self.current = workspace, workspace.current()
        self.origin, model = self._first_model(verdicts)
        table, anomalous = reviewed_records(workspace, model.columns)
        unfit = len(verdicts) - len(table)
        self.note = f" {unfit:,} verdicts lack variables of the model, and are not used." * (
            unfit > 0
        )
        imbalance = over_model(given, model.settings.given()).learning.imbalance
        try:
            self.lesson = Lesson(model, table, anomalous, imbalance)
        except TooFewVerdicts as error:
            raise TooFewVerdicts(f"{error}{self.note}") from None
        self.version: str | None = None

    def steps(self) -> dict[str, Callable[[], str]]:
        return {
            "find-leaks": lambda: f"{len(self.lesson.leaks)} fields give the verdict away",
            "cross-validate": lambda: "AUROC {:.3f} before, {:.3f} after".format(
                *self.lesson.contest.auroc
            ),
            "fit": lambda: f"{len(self.lesson.taught[1])} variables weighed",
            "publish": self._publish,
        }

    def outcome(self) -> Outcome:
        """Return what the steps have found."""
        lesson, (model, importances) = self.lesson, self.lesson.taught
        before, after = lesson.model.settings.weights, model.settings.weights
        weights = [
            Weight(name, before.get(name, 1.0), after[name], importances.get(name, 0.0))
            for name in model.variables
        ]
        anomalies = int(lesson.anomalous.sum())
        return Outcome(
            f"Learnt from {len(lesson.table):,} verdicts ({anomalies:,} anomaly, "
            f"{len(lesson.table) - anomalies:,} normal), starting from {self.origin}.{self.note}",
            lesson.contest,
            sorted(weights, key=lambda each: (-each.after, -each.importance)),
            lesson.leaks,
            self.version,
            self.workspace.current(),
            self.current,
        )

    def _first_model(self, verdicts: pd.Series) -> tuple[str, Model]:
        if self.current:
            return f"model {self.current}", load_model(self.workspace.model_folder(self.current))
        runs = [
            run
            for run in reversed(self.workspace.runs())
            if (run.manifest.kind, run.manifest.state) == ("run", "completed")
            and (run.work / "model").exists()
        ]
        if not runs:
            raise TooFewVerdicts(
                f"There is no model in {self.workspace.root} to learn with. "
                "Make one with `micad train DATA`."
            )
        keys = (pd.read_parquet(run.work / "keys.parquet", columns=["key"])["key"] for run in runs)
        pairs = zip(runs, keys, strict=True)
        run = next((run for run, own in pairs if own.isin(verdicts.index).any()), runs[0])
        return f"the model of run {run.name}", load_model(run.work / "model")

    def _publish(self) -> str:
        workspace, contest = self.workspace, self.lesson.contest
        if not contest.won:
            return "no model stored"
        note = "{:,} verdicts, AUROC {:.3f} to {:.3f}".format(
            len(self.lesson.table), *contest.auroc
        )
        with workspace.lock("learning"):
            folder = workspace.folder("staging") / "learnt"
            remove(folder)
            save_model(self.lesson.taught[0], folder, origin="learn", note=note)
            self.version = self.version or publish(workspace, folder)
            # A model that was trained or chosen in the meantime was not the one compared with.
            if workspace.current() == self.current:
                workspace.make_current(self.version)
            remove(folder)
        return f"model {self.version} stored"
