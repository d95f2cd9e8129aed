"""What only the model can add to a case: expectations, the terms of its score, comparable records.

Throughout, a record's `place` is its position among the records that are being explained, and its
`row` is its position in the table.
"""

from collections import defaultdict
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from micad.cases.building import CaseBuilder, with_points
from micad.cases.comparables import Comparables
from micad.cases.values import shown_values
from micad.checks.expectations import Cell, Expectations
from micad.model.model import Model
from micad.schemas.cases import AxisPositions, Case, Detail, RecordValue, Rule, Term, TermKind
from micad.schemas.columns import ROW
from micad.store.records import PlainRow, plain_rows
from micad.wording import expectation

# The table of comparable records fits a terminal. Its sizes are in characters.
_MOST_COMPARED_COLUMNS = 8
_COMPARED_WIDTH = 85
_NARROWEST_COLUMN = 8
_COLUMN_GAP = 3

# A value is to blame if it contributes this share of what the record's worst value does.
_LEAST_SHARE_TO_BLAME = 0.3
# An expected category is shown only if the model gets this share of the variable's values right.
_LEAST_ACCURACY = 0.8
# Up to so many variables, each gets its expectation. Each costs a call of the engine.
_MOST_EXPECTED_VARIABLES = 40
_ROUNDING_ERROR = 1e-9

# The checks that judge a record as a whole and have a term of their own, with its name.
_WHOLE_RECORD_TERMS: dict[TermKind, str] = {
    "rarity": "Rarity as a whole",
    "learnt": "Learnt from verdicts",
}
_CHECKS_WITH_A_TERM = ("value", *_WHOLE_RECORD_TERMS)
_CHECKS_THAT_BLAME_NO_VALUE = ("duplicate", "split", "total")


class CaseExplainer:
    """Adds `suspects`, `terms` and `detail` to the cases of some scored records.

    Args:
        builder: That of the cases. Its scores must have all the columns of `scores.parquet`.
        records: The records to explain, with ROW, the most important first.
        cells: Their suspect cells, by `row`, with the columns that `model.cells.cells_of` gives.
        own: Whether the model was fitted on these records.
        detailed: How many of the first records get a `Detail`.
    """

    def __init__(
        self,
        model: Model,
        builder: CaseBuilder,
        records: pd.DataFrame,
        cells: pd.DataFrame,
        *,
        own: bool,
        detailed: int,
    ) -> None:
        self._model = model
        self._builder = builder
        self._batch = model.batch(records, own=own)
        self._variable_places = self._batch.expectations.places
        self._rows: list[int] = records[ROW].tolist()
        self._places = {row: place for place, row in enumerate(self._rows)}
        self._detailed = range(min(detailed, len(records)))
        self._cells: dict[int, list[PlainRow]] = defaultdict(list)
        for cell in plain_rows(cells):
            self._cells[cell["row"]].append(cell)
        # First, since an expectation that is worked out without its context is cached so.
        self._predictors = self._predictors_of_top_variables()

    def explained(self, case: Case) -> Case:
        """Return a copy of the case with what the model adds; that of a rejected row as it is."""
        if case.row not in self._places:
            return case
        place, suspects = self._places[case.row], self._suspects(case.row)
        additions: dict[str, object] = {"suspects": suspects, "terms": self._terms(case.row)}
        if place in self._detailed:
            additions["detail"] = self._detail(place, suspects)
        return case.model_copy(update=additions)

    def _suspects(self, row: int) -> list[RecordValue]:
        """Return the record's values that are to blame, each with what was expected of it."""
        cells, values = self._cells[row], self._builder.values[row]
        return [
            RecordValue(
                name=cell["variable"],
                text=values[cell["variable"]],
                # A check may blame a value that the model would expect, such as a blocked party.
                expected="" if cell["words"] == values[cell["variable"]] else cell["words"],
                exact=cell["exact"],
                scale=_axis_positions(cell),
            )
            for cell in _cells_to_blame(cells, with_points(self._builder.findings[row]))
        ]

    def _terms(self, row: int) -> list[Term]:
        """Return the terms that add up to the record's score."""
        scores = self._builder.scores[row]
        terms = [Term(name=c["variable"], points=c["contribution"]) for c in self._cells[row]]
        if not terms:
            terms.append(Term(name=scores["top_variable"], points=scores["micad_score"]))
        for kind, name in _WHOLE_RECORD_TERMS.items():
            if isinstance(scores.get(kind), float):
                terms.append(Term(name=name, kind=kind, points=scores[kind]))
        other = scores.get("other")  # which format 1 lacks
        if isinstance(other, float) and abs(other) > _ROUNDING_ERROR:
            terms.append(Term(name=self._name_of_other_term(row), kind="other", points=other))
        return terms

    def _name_of_other_term(self, row: int) -> str:
        """Return what the term `other` is made of, such as `Duplicate check, format check`."""
        checks = dict.fromkeys(f["check"] for f in with_points(self._builder.findings[row]))
        parts = [f"{check} check" for check in checks if check not in _CHECKS_WITH_A_TERM]
        return ", ".join(parts).capitalize() or "Other checks"

    def _detail(self, place: int, suspects: list[RecordValue]) -> Detail:
        """Return the whole record with its expectations, its peers and the rules that it breaks."""
        row = self._rows[place]
        values, scores = self._builder.values[row], self._builder.scores[row]
        blamed = {suspect.name: suspect for suspect in suspects if scores["flagged"]}
        record = []
        for name, text in values.items():
            if name in blamed:
                record.append(RecordValue(name=name, text=text, expected=blamed[name].expected))
            else:
                record.append(self._unsuspected_value(place, name, text))
        compared = self._compared_columns(place)
        alike = [values, *self._comparable_records[place]]
        return Detail(
            record=record,
            peers=self._peer_group_descriptions.get(scores["peer_group"], ""),
            compared=compared,
            comparables=[[other[name] for name in compared] for other in alike],
            violated_rules=self._violated_rules(place, suspects),
        )

    def _unsuspected_value(self, place: int, name: str, text: str) -> RecordValue:
        """Return a value that is not to blame, with its expectation unless that is a mere guess."""
        expectations = self._expectations_once_mended
        if (place, name) not in expectations.ends:
            return RecordValue(name=name, text=text)
        (cell,) = expectations.of([(place, name)])
        accuracy = self._model.fitted.quality[name].get("accuracy") or 0
        if cell.aspect == "time" or (cell.low is None and accuracy < _LEAST_ACCURACY):
            return RecordValue(name=name, text=text)
        encoded = expectations.ends[place, name]
        actual = self._batch.raw[self._variable_places[name], place]
        is_expected = actual == encoded.expected or (cell.value is None and cell.expected is None)
        is_usual = bool(is_expected or encoded.low <= actual <= encoded.high)
        return RecordValue(name=name, text=text, expected=expectation(cell), usual=is_usual)

    @cached_property
    def _expectations_once_mended(self) -> Expectations:
        """What is expected of the detailed records' values, once the wrong ones are put right.

        Beside a wrong value, the values that it predicts would look wrong too.
        """
        batch, wrong_cells = self._batch, self._wrong_cells()
        batch.expectations.of(wrong_cells)
        mended = batch.raw.copy()
        for place, name in wrong_cells:
            expected = batch.expectations.ends[place, name].expected
            mended[self._variable_places[name], place] = expected
        expectations = Expectations(batch.engine, batch.records, mended, own=batch.own)
        if len(self._variable_places) <= _MOST_EXPECTED_VARIABLES or len(self._rows) == 1:
            names = self._variable_places
            expectations.of((place, name) for place in self._detailed for name in names)
        return expectations

    def _wrong_cells(self) -> list[Cell]:
        """Return the cells of flagged, detailed records that contribute most to their scores."""
        wrong = []
        for place in self._detailed:
            scores, cells = self._builder.scores[self._rows[place]], self._cells[self._rows[place]]
            least = max(scores["rarity"], _least_contribution_to_blame(cells))
            for cell in cells:
                is_modelled = cell["variable"] in self._variable_places
                if scores["flagged"] and is_modelled and cell["contribution"] > least:
                    wrong.append((place, cell["variable"]))
        return wrong

    def _predictors_of_top_variables(self) -> dict[int, list[str]]:
        """Return the variables that moved the expectation of each detailed record's top one."""
        top_cells = []
        for place in self._detailed:
            name = self._builder.scores[self._rows[place]]["top_variable"]
            if name in self._variable_places:
                top_cells.append((place, name))
        expectations = self._batch.expectations.of(top_cells, context=True)
        predictors: dict[int, list[str]] = defaultdict(list)
        for (place, _), expected in zip(top_cells, expectations, strict=True):
            predictors[place] = list(expected.context)
        return predictors

    def _compared_columns(self, place: int) -> list[str]:
        """Return the id, the suspect variables, their predictors, and as many others as fit."""
        row, recipe = self._rows[place], self._model.recipe
        values = self._builder.values[row]
        suspects = [cell["variable"] for cell in self._cells[row]]
        needed = [name for name in suspects + self._predictors[place] if name in recipe.reference]
        variables = [name for name in values if name in self._variable_places]
        names = list(dict.fromkeys(needed + variables))

        widths = np.cumsum([max(len(name), _NARROWEST_COLUMN) + _COLUMN_GAP for name in names])
        count = max(int((widths <= _COMPARED_WIDTH).sum()), len(set(needed)))
        names = names[: min(count, _MOST_COMPARED_COLUMNS)]
        if recipe.id in recipe.reference and recipe.id in values and recipe.id not in names:
            names.insert(0, str(recipe.id))
        return names

    @cached_property
    def _comparable_records(self) -> list[list[dict[str, str]]]:
        """For each detailed record, the shown values of the reference's records most like it."""
        comparables = Comparables(self._model)
        nearest = [self._find_comparables(comparables, place) for place in self._detailed]
        table = comparables.table.take(np.concatenate(nearest))
        records = iter(shown_values(self._model.recipe.columns, table, self._builder.money_columns))
        return [list(islice(records, len(places))) for places in nearest]

    def _find_comparables(self, comparables: Comparables, place: int) -> np.ndarray:
        """Return the places in `comparables.table` of those most like one record."""
        row, predictors = self._rows[place], self._predictors[place]
        suspects = [cell["variable"] for cell in self._cells[row]]
        # Where either of two values may be wrong, the second is the best guide to the first.
        ignored = [name for name in suspects if name == suspects[0] or name not in predictors]
        variables = self._variable_places
        return comparables.find(
            self._batch.raw[:, place],
            self._builder.ids[row],
            ignored=[variables[name] for name in ignored if name in variables],
            predictors=[variables[name] for name in predictors],
        )

    def _violated_rules(self, place: int, suspects: list[RecordValue]) -> list[Rule]:
        """Return the exact rules that a detailed record breaks, and that involve a suspect."""
        broken = set()
        for suspect in suspects:
            breaches = self._breaches_by_variable.get(suspect.name, {})
            broken |= {formula for formula, is_broken in breaches.items() if is_broken[place]}
        return [rule for rule in self._rules if rule.text in broken]

    @cached_property
    def _rules(self) -> list[Rule]:
        """The model's exact rules."""
        return [Rule(**rule) for rule in self._batch.engine.rules()]

    @cached_property
    def _breaches_by_variable(self) -> dict[str, dict[str, np.ndarray]]:
        """For each suspect variable and each formula with it, which detailed records break that."""
        if not self._rules:
            return {}
        raw = self._batch.raw[:, self._detailed]
        suspects = {cell["variable"] for cells in self._cells.values() for cell in cells}
        return {
            name: self._batch.engine.broken_rules(raw, variable)
            for name, variable in self._variable_places.items()
            if name in suspects
        }

    @cached_property
    def _peer_group_descriptions(self) -> dict[str, str]:
        """The size of each peer group and what sets it apart, in words, by its name."""
        descriptions = {}
        for group in self._model.fitted.groups:
            name, share = group["name"], group["share"]
            if share < 1:
                descriptions[name] = (
                    f"{name}, {share:.0%} of the reference. {group['description']}."
                )
            else:
                descriptions[name] = "all records; the reference does not fall into groups."
        return descriptions


def _cells_to_blame(cells: list[PlainRow], findings: list[PlainRow]) -> list[PlainRow]:
    """Return a record's cells, less those that are a little unusual and in none of its findings."""
    checks = {finding["check"] for finding in findings}
    if not checks or checks & _WHOLE_RECORD_TERMS.keys():
        return cells
    blamed = {f["variable"] for f in findings if f["check"] not in _CHECKS_THAT_BLAME_NO_VALUE}
    if "value" in checks:
        least = _least_contribution_to_blame(cells)
        blamed |= {cell["variable"] for cell in cells if cell["contribution"] >= least}
    return [cell for cell in cells if cell["variable"] in blamed]


def _least_contribution_to_blame(cells: list[PlainRow]) -> float:
    """Return the contribution from which one of a record's cells is to blame."""
    return _LEAST_SHARE_TO_BLAME * max((cell["contribution"] for cell in cells), default=0)


def _axis_positions(cell: PlainRow) -> AxisPositions | None:
    """Return where to draw a number or a date and its range; None for what has no range."""
    is_date = cell["low_date"] is not None
    range_ends = ("low_date", "high_date") if is_date else ("low", "high")
    values = [cell[name] for name in ("value", "expected", *range_ends)]
    if None in values:
        return None
    points = np.array(values, "M8[s]").astype(float) if is_date else np.array(values, float)
    points /= 2  # so that no span overflows
    if not np.isfinite(points).all() or not np.ptp(points):
        return None
    value, expected, low, high = ((points - points.min()) / np.ptp(points)).round(3)
    return AxisPositions(value=value, expected=expected, low=low, high=high)
