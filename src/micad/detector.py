"""The Python interface: judge a table in memory."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from micad.cases.building import CaseBuilder, QueueEntry
from micad.config import InputError, Settings, over_model, parse_settings
from micad.data.related.joining import SAMPLE_ROWS, Joins, for_own_columns
from micad.data.related.tables import RelatedTable, read_table, table_of_frame
from micad.model.comparing import compare_in_memory
from micad.model.fitting import Fit
from micad.model.model import Model, numbered
from micad.model.recipes import make_recipe
from micad.model_files import load_model, save_model
from micad.ranking.queue import queue_of
from micad.ranking.repairs import confident_repairs, corrected
from micad.reading import as_frame, conform, infer_columns
from micad.report.templating import environment
from micad.report.words import levels_line
from micad.schemas.cases import Case
from micad.schemas.columns import own_columns
from micad.schemas.findings import FINDINGS, with_texts
from micad.scoring.steps import even_sample, flagged_scores, grouped_findings, insert_ids
from micad.store.feed_choice import choose_feed
from micad.store.listed import findings_by_row, scores_by_row
from micad.store.model_info import read_info
from micad.store.workspace import Workspace
from micad.wording.relations import table_use

_CASES_IN_A_NOTEBOOK = 10


@dataclass(frozen=True, repr=False)
class Result:
    """What a `Detector` found in a table. In `cells` and `findings`, `row` is a 0-based place.

    Attributes:
        rows: Each record's score, flag and reason, under the input's index.
        cells: The suspect values of the flagged records, with what was expected of each.
        findings: What each check found.
        notes: Sentences on which columns were taken for what, and which checks did not run.
        roles: What a `record` is, and the column that has each role, or None.
    """

    rows: pd.DataFrame
    cells: pd.DataFrame
    findings: pd.DataFrame
    notes: list[str]
    roles: dict[str, str | None]
    _grouped_findings: pd.DataFrame  # `findings` with the further columns that cases need
    _make_corrected: Callable[[], pd.DataFrame]

    @cached_property
    def corrected(self) -> pd.DataFrame:
        """A copy of the input, with the confident repairs put in and every other cell untouched."""
        return self._make_corrected()

    @cached_property
    def cases(self) -> pd.DataFrame:
        """The queue, best first: a case's leading `row`, all its `rows`, and what is wrong."""
        queue = queue_of(self.findings, flagged_scores(self.rows, np.arange(len(self.rows))))
        reasons = queue["row"].map(self.rows["reason"].reset_index(drop=True))
        # A record that is not flagged has no reason of its own, so its group speaks for it.
        return queue.assign(reason=reasons.mask(reasons.fillna("") == "", queue["group"]))

    def __repr__(self) -> str:
        return f"<Result: {self._headline()}>"

    def _repr_html_(self) -> str:
        """Return the first cases and the notes as HTML, for a notebook."""
        queue = self.cases[:_CASES_IN_A_NOTEBOOK]
        figures = self._figures(queue)
        page = environment().get_template("notebook.html")
        return page.render(
            headline=self._headline(),
            header=figures.columns,
            lines=list(zip(figures.to_numpy(), self._build_cases(queue), strict=True)),
            case_count=len(self.cases),
            notes=self.notes,
        )

    def _headline(self) -> str:
        """Return the counts of records, flags and cases, in words."""
        flagged = self.rows["flagged"].sum()
        levels = levels_line(Counter(self.cases["level"]))
        return f"{flagged:,} of {len(self.rows):,} records flagged. {levels}"

    def _build_cases(self, queue: pd.DataFrame) -> list[Case]:
        """Return the case of each of these rows of `cases`."""
        leads, findings = queue["row"].to_numpy(), self._grouped_findings
        builder = CaseBuilder(
            findings_by_row(findings[findings["row"].isin(leads)]),
            scores_by_row(self.rows.iloc[leads].assign(row=leads)),
        )
        return [builder.for_queue(entry) for entry in QueueEntry.all_in(queue)]

    def _figures(self, queue: pd.DataFrame) -> pd.DataFrame:
        """Return these cases' row, id, level and score, and their size and money where any has."""
        ids = self.rows.iloc[queue["row"], : self.rows.columns.get_loc("score")]
        columns = [
            queue["row"],
            ids.reset_index(drop=True),
            queue["level"],
            queue["score"].round(1),
        ]
        table = pd.concat(columns, axis=1)
        sizes = queue["rows"].map(len)
        if (sizes > 1).any():
            table["records"] = sizes
        if queue["at_stake"].notna().any():
            table["at stake"] = queue["at_stake"].map("{:,.2f}".format, na_action="ignore")
        return table.astype(object).where(table.notna(), "")


@dataclass(eq=False, repr=False)
class Detector(BaseEstimator):
    """Find the records of a table that are worth checking, and the wrong value in each.

    A table is a pandas or polars frame, an Arrow table or a numpy array.

    Args:
        method: `calibrated` (the default) or `classic`.
        weights: The weight of each variable, by name. The others have 1.
        id: The column that names the records.
        ignore: The columns to leave out.
        label: The column with the known answers, which is no variable.
        false_alarm_rate: The share of sound records that may be flagged.
        settings: Any other keys of `micad.toml`.
    """

    method: str | None = None
    weights: dict[str, float] | None = None
    id: str | None = None
    ignore: list[str] | None = None
    label: str | None = None
    false_alarm_rate: float | None = None
    settings: dict[str, Any] | None = None

    def fit(self, table: Any, y: object = None) -> Self:
        """Learn what is usual from `table`, which needs 30 rows or more. `y` is ignored."""
        table, settings = as_frame(table), self._settings()
        columns = infer_columns(table, for_own_columns(settings))
        records = numbered(conform(table, columns, for_own_columns(settings)))
        sample = records[:: len(records) // SAMPLE_ROWS + 1]
        joins = Joins.find(self._tables(settings), sample, columns, settings)
        records, columns = joins.joined(records), [*columns, *joins.columns]
        self.model_ = Fit(make_recipe(lambda _: [records], columns, settings)).run()
        return self

    def score(self, table: Any, y: object = None) -> Result:
        """Judge new records. The checks across records have the reference as their history."""
        return self._judge(table)

    def fit_score(self, table: Any) -> Result:
        """Fit on `table`, and judge each of its records by models that did not see it."""
        self.fit(table)
        return self._judge(table, own=not self.model_.recipe.settings.clean_only)

    def explain(self, table: Any) -> Result:
        """As `score`, but with a reason for every record and a cell for every value."""
        return self._judge(table, every=True)

    def decision_function(self, table: Any) -> np.ndarray:
        """Return each record's `score`. Higher is stranger."""
        return self._judge(table).rows["score"].to_numpy()

    def predict(self, table: Any) -> np.ndarray:
        """Return True for each record that is flagged."""
        return self._judge(table).rows["flagged"].to_numpy()

    def fit_predict(self, table: Any, y: object = None) -> np.ndarray:
        """Return True for each record that `fit_score` flags."""
        return self.fit_score(table).rows["flagged"].to_numpy()

    def save(self, folder: Path | str) -> None:
        """Write the model as a new folder, like those in a workspace's `models/`."""
        model, folder = self._model(), Path(folder)
        is_empty_folder = folder.is_dir() and not any(folder.iterdir())
        if folder.exists() and not is_empty_folder:
            raise InputError(f"{folder} is there already. Remove it, or name another folder.")
        save_model(model, folder, origin="python")

    @classmethod
    def load(cls, folder: Path | str, feed: str | None = None) -> Self:
        """Return the model in `folder`, or the current one of a `feed` of the workspace there."""
        folder = Path(folder).absolute()
        if not (folder / "model.json").exists():
            folder = _current_model_folder(folder, feed)
        elif folder.parent.name == "models" and read_info(folder).format_version == 1:
            Workspace(folder.parent.parent)  # which brings it up to date
        model = load_model(folder)
        detector = cls(settings=model.recipe.settings.of_model())
        detector.model_ = model
        return detector

    def _settings(self) -> Settings:
        """Return the settings that the parameters give. The named ones come before `settings`."""
        given = {name: value for name, value in self.get_params().items() if value is not None}
        further_settings = given.pop("settings", {})
        frames = {name: {"source": None} for name in self._frames()}
        return parse_settings(further_settings, given, {"tables": frames} if frames else {})

    def _frames(self) -> dict[str, Any]:
        """Return the related tables that were given as frames, by name."""
        tables = (self.settings or {}).get("tables", {})
        sources = {
            name: table.get("source") for name, table in tables.items() if isinstance(table, dict)
        }
        return {
            name: source
            for name, source in sources.items()
            if not isinstance(source, str | Path | None)
        }

    def _tables(self, settings: Settings) -> list[RelatedTable]:
        """Return the related tables as they are now."""
        frames = self._frames()
        return [
            table_of_frame(name, frames[name], table)
            if name in frames
            else read_table(name, str(table.source), table, scratch=None)
            for name, table in settings.tables.items()
            if name in frames or table.source
        ]

    def _model(self) -> Model:
        """Return the fitted model, or raise NotFittedError."""
        if not hasattr(self, "model_"):
            raise NotFittedError("This Detector is not fitted. Call fit or fit_score first.")
        return self.model_

    def _judge(self, table: Any, *, own: bool = False, every: bool = False) -> Result:
        """Return the result for a table, by the steps of the stages from `micad` to `rank`.

        Args:
            own: True if the model was fitted on this table.
            every: True if each record is to get a reason, flagged or not.
        """
        table, model = as_frame(table), self._model()
        model = model.with_settings(over_model(self._settings(), model.recipe.settings.given()))
        recipe = model.recipe
        joins = Joins.of_model(self._tables(recipe.settings), recipe.columns)
        own_records = conform(table, own_columns(recipe.columns), recipe.settings)
        batch = model.batch(joins.joined(own_records.reset_index(drop=True)), own=own, every=every)
        records = batch.records

        compared = compare_in_memory(model, batch)
        judged = model.judge(batch, compared.findings)
        prevalence = model.prevalence(judged.findings, len(records))
        judged = judged.without_common_flags(prevalence, model.fitted.ranker, every)
        rows = pd.concat([judged.rows, model.classical(records)], axis=1)
        sample = even_sample(records, len(records))
        grouped = grouped_findings(
            with_texts(judged.findings), recipe.columns, sample, len(records), records.take
        )

        findings = grouped[list(FINDINGS.columns)]
        if recipe.id and recipe.id in records:
            insert_ids(rows, 0, recipe.id, records[recipe.id])
            insert_ids(findings, 1, recipe.id, records[recipe.id].take(findings["row"]))
        return Result(
            rows.set_axis(table.index),
            judged.cells.drop(columns="words"),
            findings,
            [*model.notes(), *map(table_use, joins.uses()), *compared.notes],
            model.fitted.roles.as_dict(),
            grouped,
            partial(
                corrected, table.copy(deep=False), records, recipe, confident_repairs(findings)
            ),
        )


def _current_model_folder(root: Path, feed: str | None) -> Path:
    """Return the folder of the current model of a feed of the workspace at `root`."""
    if not any(root.glob("models/v*/model.json")) and not any(root.glob("feeds/*")):
        raise InputError(f"There is no model in {root}. Name a model or a workspace.")
    chosen = choose_feed(Workspace(root), None, feed)
    return chosen.model_folder(chosen.require_current())
