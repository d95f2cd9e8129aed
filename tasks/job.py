"""One attempt at a run: the settings and the model in force, and where its files lie."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from micad.config import Settings, given_settings, over_model
from micad.feedback.kinds import as_settings
from micad.model.model import Model
from micad.model_files import load_model
from micad.reading import Ingested
from micad.store.database import transaction
from micad.store.files import read_json
from micad.store.layout import Workspace
from micad.store.model_info import read_info
from micad.store.runs import Run
from micad.tasks.runner import Runner


class Job:
    """What every stage is given."""

    def __init__(
        self, workspace: Workspace, run: Run, runner: Runner, *, source_gone: bool = False
    ) -> None:
        self.workspace, self.run, self.runner = workspace, run, runner
        self.workers = runner  # which do the pieces of a stage
        self.source_gone = source_gone  # then the records that were read are all there is
        self.done: list[str] = []  # the stages so far
        self.records = run.work / "records.parquet"
        manifest = run.manifest
        gone = manifest.config is not None and not Path(manifest.config).exists()
        asked = (None, manifest.settings) if gone else (manifest.config, manifest.options)
        self.settings = given_settings(*asked)
        if manifest.kind in ("score", "retrain"):
            # Once a batch is read, it stays with the model that it was read for.
            if not any(stage.state == "completed" for stage in manifest.stages.values()):
                manifest.model_version = workspace.require_current()
            stored = read_info(self.stored_model).settings
            stored.get("reading", {}).pop("query", None)  # it would fetch the history again
            if manifest.config:  # an exception that was taken out of the file must not live on
                stored.pop("exceptions", None)
            self.settings = over_model(self.settings, stored)

    def do(self, stage: str, work: Callable[[], str | None]) -> None:
        self.runner.do(stage, work)
        self.done.append(stage)

    def earlier(self) -> list[Run]:
        """The batches that came before this one. A table that is its own reference has none."""
        return [run for run in self.batches if run.name not in self.run.manifest.supersedes]

    @cached_property
    def batches(self) -> list[Run]:
        """Those, and the ones that this run is about to supersede, in the order of their names.

        Before means scored before: a run that is finished late sees those that have passed it.
        """
        end = self.run.manifest.scored_at or datetime.now(UTC)
        return [
            run
            for run in self.runs
            if (run.manifest.kind, run.manifest.state) == ("score", "completed")
            and (run.manifest.scored_at or run.manifest.created) < end
            and not run.superseded
        ]

    @cached_property
    def runs(self) -> list[Run]:
        others = [] if self.run.manifest.kind == "run" else self.workspace.runs()
        return [run for run in others if run.name != self.run.name]

    @property
    def exports(self) -> bool:
        return self.settings.publish.url is not None

    @property
    def stored_model(self) -> Path:
        """The version with which a batch is scored, or from which a retraining starts."""
        return self.workspace.model_folder(str(self.run.manifest.model_version))

    @property
    def own(self) -> bool:
        """True where the records that are judged are the reference's own."""
        return self.run.manifest.kind == "run" and not self.settings.clean_only

    @cached_property
    def judging(self) -> Settings:
        """The settings, with the exceptions that reviewers have made on this table's columns.

        Neither a model nor the manifest may hold those, or they would outlive being revoked.
        """
        with transaction(self.workspace.root) as database:
            made = as_settings(database, self.ingested().columns)
        return self.settings.model_copy(update={"exceptions": [*self.settings.exceptions, *made]})

    def model(self) -> Model:
        return load_model(self.workspace.model_of(self.run)).under(self.judging)

    def ingested(self) -> Ingested:
        return Ingested.model_validate(read_json(self.run.work / "ingested.json"))

    def settings_of(self, *keys: str) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", include=set(keys))
