"""The tasks of learning from verdicts. They share their work in memory, and each returns a line."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from micad.config import given_settings, over_model
from micad.feedback.identity import Verdicts
from micad.feedback.kinds import adopt
from micad.feedback.training import FEWEST_OF_EACH, TooFewVerdicts, TrainingSet
from micad.model.model import Model
from micad.model_files import load_model, save_model
from micad.report.learning import Outcome, Weight
from micad.store.database import now, transaction
from micad.store.files import remove
from micad.store.layout import Workspace
from micad.store.models import publish
from micad.store.verdicts import history


def leave_out_kinds(workspace: Workspace) -> list[str]:
    """Except what was dismissed again and again, which takes no anomaly and no model."""
    with transaction(workspace.root, write=True) as database:
        return adopt(database)


class Learning:
    """Gathers the verdicts, or raises TooFewVerdicts where they are too few for a model."""

    def __init__(self, workspace: Workspace, config: Path | str | None = None) -> None:
        leave_out_kinds(workspace)
        given, verdicts = given_settings(config, {}), Verdicts(history(workspace))
        if not len(verdicts):
            raise TooFewVerdicts(
                f"There is no verdict in {workspace.root}. Learning needs at least {FEWEST_OF_EACH}"
                " of each kind, 'anomaly' and 'normal'. Take them in with `micad review FILE`."
            )
        self.workspace, self.current = workspace, workspace.current()
        self.origin, model = self._first_model(verdicts)
        table = verdicts.records(model.recipe.columns)
        unfit = len(verdicts) - len(table)
        note = f" {unfit:,} verdicts lack variables of the model, or were given twice."
        self.note = note if unfit else ""
        learning = over_model(given, model.recipe.settings.given()).learning
        try:
            self.set = TrainingSet(model, table, learning)
        except TooFewVerdicts as error:
            raise TooFewVerdicts(f"{error}{self.note}") from None
        self.version: str | None = None

    def run(self) -> Outcome:
        """Do all the tasks here."""
        self.publish()
        return self.outcome()

    def find_leaks(self) -> str:
        return f"{len(self.set.leaks)} fields give the verdict away"

    def cross_validate(self) -> str:
        return "AUROC {:.3f} before, {:.3f} after".format(*self.set.comparison.auroc)

    def fit(self) -> str:
        return f"{len(self.set.fitted[1])} variables weighed"

    def publish(self) -> str:
        workspace, comparison = self.workspace, self.set.comparison
        if not comparison.won:
            return "no model stored"
        before, after = comparison.auroc
        note = f"{len(self.set.table):,} verdicts, AUROC {before:.3f} to {after:.3f}"
        with workspace.lock("learning"):
            folder = workspace.folder("staging") / "learnt"
            remove(folder)
            save_model(self.set.fitted[0], folder, origin="learn", note=note)
            self.version = self.version or publish(workspace, folder)
            # A model that was trained or chosen in the meantime was not the one compared with.
            if workspace.current() == self.current:
                workspace.make_current(self.version)
            remove(folder)
        return f"model {self.version} stored"

    def outcome(self) -> Outcome:
        """Return what the tasks have found, and keep it for the app."""
        model, importances = self.set.fitted
        before, after = (
            dict(zip(each.recipe.variables, each.fitted.engine.weights.tolist(), strict=True))
            for each in (self.set.model, model)
        )
        weights = [
            Weight(name, weight, after.get(name, 0.0), importances.get(name, 0.0))
            for name, weight in before.items()
        ]
        count, anomalies = len(self.set.table), int(self.set.anomalous.sum())
        outcome = Outcome(
            f"Learnt from {count:,} verdicts ({anomalies:,} anomaly, {count - anomalies:,} "
            f"normal), starting from {self.origin}.{self.note}",
            self.set.comparison,
            sorted(weights, key=lambda each: (-each.after, -each.importance)),
            self.set.leaks,
            self.version,
            self.workspace.current(),
            self.current,
        )
        told = {**asdict(outcome), "decision": outcome.decision}
        with transaction(self.workspace.root, write=True) as database:
            database.insert("lessons", taken=now(), outcome=told)
        return outcome

    def _first_model(self, verdicts: Verdicts) -> tuple[str, Model]:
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
        run = next((run for run, own in pairs if own.isin(verdicts.keys).any()), runs[0])
        return f"the model of run {run.name}", load_model(run.work / "model")
