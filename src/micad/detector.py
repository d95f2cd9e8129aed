"""The Python interface: judge a table in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from jinja2 import Template
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from micad.config import InputError, Settings, over_model, parse_settings
from micad.model.comparing import compare_in_memory
from micad.model.fitting import Fit
from micad.model.model import Model, numbered
from micad.model.recipes import make_recipe
from micad.model_files import load_model, save_model
from micad.ranking.groups import with_groups
from micad.ranking.queue import queue_of
from micad.ranking.repairs import confident, corrected
from micad.reading import as_frame, conform, infer_columns
from micad.schemas.findings import FINDINGS, with_texts
from micad.schemas.outputs import id_name
from micad.store.feed_choice import choose_feed
from micad.store.model_info import read_info
from micad.store.workspace import Workspace

_SAMPLE_ROWS = 20_000
_SHOWN_CASES = 10
# The classes keep a notebook from taking what lies between two dollar signs for a formula.
_PAGE = """<div class="tex2jax_ignore mathjax_ignore"><p><b>{{ headline }}</b></p>
{% if cases %}<table style="text-align: right"><thead><tr>
{% for name in names %}<th>{{ name }}</th>{% endfor %}
<th style="text-align: left">what looks wrong</th></tr></thead><tbody>
{% for cells, said in cases %}<tr>{% for cell in cells %}<td>{{ cell }}</td>{% endfor %}
<td style="text-align: left">{{ said }}</td></tr>{% endfor %}</tbody></table>{% endif %}
{% if result.cases|length > cases|length %}<p>The rest are in <code>.cases</code>.</p>{% endif %}
{% if result.notes %}<details><summary>Notes</summary><ul>
{% for note in result.notes %}<li>{{ note }}</li>{% endfor %}</ul></details>{% endif %}</div>"""


@dataclass(frozen=True, repr=False)
class Result:
    """`rows` has a row an input row, under the input's index. In the other tables, `row` is a
    record's 0-based place in the input. `notes` says what was taken for what, and passed over."""

    rows: pd.DataFrame
    cells: pd.DataFrame
    findings: pd.DataFrame
    notes: list[str]
    _correct: Callable[[], pd.DataFrame]

    @cached_property
    def corrected(self) -> pd.DataFrame:
        """A copy of the input, with the confident repairs put in and every other cell untouched."""
        return self._correct()

    @cached_property
    def cases(self) -> pd.DataFrame:
        """The queue, best first: a case's leading `row`, all its `rows`, and what is wrong."""
        rows = self.rows.reset_index(drop=True)
        cases = queue_of(self.findings, rows["score"][rows["flagged"]])
        return cases.assign(reason=cases["row"].map(rows["reason"]))

    def __repr__(self) -> str:
        return f"<Result: {self._headline()}>"

    def _repr_html_(self) -> str:
        top = self.cases[:_SHOWN_CASES]
        sizes = top["rows"].map(len)
        said = top["group"].where((sizes > 1) | (top["reason"] == ""), top["reason"])
        ids = self.rows.iloc[top["row"], : self.rows.columns.get_loc("score")]
        shown = pd.concat([top["row"], ids.reset_index(drop=True), top["score"].round(1)], axis=1)
        if (sizes > 1).any():
            shown["records"] = sizes
        if top["at_stake"].notna().any():
            shown["at stake"] = top["at_stake"].map("{:,.2f}".format, na_action="ignore")
        cases = zip(shown.astype(object).where(shown.notna(), "").to_numpy(), said, strict=True)
        return Template(_PAGE, autoescape=True).render(
            result=self, headline=self._headline(), names=shown.columns, cases=[*cases]
        )

    def _headline(self) -> str:
        flagged, cases = self.rows["flagged"].sum(), len(self.cases)
        return f"{flagged:,} of {len(self.rows):,} records flagged; {cases:,} to review"


@dataclass(eq=False, repr=False)
class Detector(BaseEstimator):
    """Find the records of a table that are worth checking, and the wrong value in each.

    `method` is `calibrated` (the default) or `classic`. A weight is 1 unless `weights` sets it.
    `settings` takes any other key of `micad.toml`, as a dictionary.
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
        columns = infer_columns(table, settings)
        records = numbered(conform(table, columns, settings))
        self.model_ = Fit(make_recipe(lambda _: [records], columns, settings)).run()
        return self

    def score(self, table: Any, y: object = None) -> Result:
        """Judge new records. The checks across records have the reference as their history."""
        return self._judge(table)

    def fit_score(self, table: Any) -> Result:
        """Fit on `table`, and judge each of its records by models that did not see it."""
        return self.fit(table)._judge(table, own=not self.model_.recipe.settings.clean_only)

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
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise InputError(f"{folder} is there already. Remove it, or name another folder.")
        save_model(model, folder, origin="python")

    @classmethod
    def load(cls, folder: Path | str, feed: str | None = None) -> Self:
        """Return the model in `folder`, or the current one of a `feed` of the workspace there."""
        folder = Path(folder).absolute()
        if not (folder / "model.json").exists():
            if not any(folder.glob("models/v*/model.json")) and not any(folder.glob("feeds/*")):
                raise InputError(f"There is no model in {folder}. Name a model or a workspace.")
            chosen = choose_feed(Workspace(folder), None, feed)
            folder = chosen.model_folder(chosen.require_current())
        elif folder.parent.name == "models" and read_info(folder).format_version == 1:
            Workspace(folder.parent.parent)  # which brings it up to date
        model = load_model(folder)
        detector = cls(settings=model.recipe.settings.of_model())
        detector.model_ = model
        return detector

    def _settings(self) -> Settings:
        named = {key: value for key, value in self.get_params().items() if value is not None}
        return parse_settings(named.pop("settings", {}), named)

    def _model(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError("This Detector is not fitted. Call fit or fit_score first.")
        return self.model_

    def _judge(self, table: Any, *, own: bool = False, every: bool = False) -> Result:
        table, model = as_frame(table), self._model()
        model = model.under(over_model(self._settings(), model.recipe.settings.given()))
        recipe = model.recipe
        batch = model.batch(conform(table, recipe.columns, recipe.settings), own=own, every=every)
        compared = compare_in_memory(model, batch)
        judged, records = model.judge(batch, compared.findings), batch.records
        rows = pd.concat([judged.rows, model.classical(records)], axis=1)
        found = judged.findings[judged.findings["held"].isna()].sort_values("row", kind="stable")
        sample = records[:: len(records) // _SAMPLE_ROWS + 1]
        found = with_groups(with_texts(found), recipe.columns, sample, len(records), records.take)
        found = found[list(FINDINGS.columns)]
        if recipe.id and recipe.id in records:
            ids = records[recipe.id]
            rows.insert(0, id_name(recipe.id, rows.columns), ids.array)
            found.insert(1, id_name(recipe.id, found.columns), ids.take(found["row"]).array)
        correct = partial(corrected, table.copy(deep=False), records, recipe, confident(found))
        notes = [*model.notes(), *compared.notes]
        return Result(
            rows.set_axis(table.index), judged.cells.drop(columns="words"), found, notes, correct
        )
