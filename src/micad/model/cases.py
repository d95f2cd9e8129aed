"""Scored records, each with its suspect values, the terms of its score and its surroundings."""

import json
from collections import defaultdict
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.expectations import Expectations
from micad.core.wording import expectation, show
from micad.model.comparables import Comparables
from micad.model.model import Model
from micad.schemas.columns import CAUSE, LABEL, ROW, WRITTEN, Column, written_name
from micad.schemas.findings import as_text
from micad.schemas.summary import Case, Detail, Finding, Related, Scale, Term, Value

_MOST_COMPARED = 8
_COMPARED_LETTERS = 85  # the width of the table of comparable records
_WORTH_MENDING = 0.3  # of the record's largest contribution
_NO_MERE_GUESS = 0.8  # the share of a category's values that are predicted rightly
_MOST_EXPECTED = 40  # variables, up to which a case says what was expected of each
_TERMS = {"rarity": "Rarity as a whole", "learnt": "Learnt from verdicts"}
_OF_THE_ENGINE = ("value", *_TERMS)


class Cases:
    """Describes `records`, whose rows of `scores.parquet` are `scores`, in the same order.

    `cells` and `found` hold their cells and findings. The first `detailed` get a `Detail`.
    """

    def __init__(
        self,
        model: Model,
        records: pd.DataFrame,
        scores: pd.DataFrame,
        cells: pd.DataFrame,
        found: pd.DataFrame,
        *,
        own: bool,
        detailed: int,
    ) -> None:
        self._model, self._detailed, self._scores = model, detailed, scores.to_dict("records")
        self._batch = batch = model.batch(records, own=own)
        self._records = shown_values(model.recipe.columns, records)
        self._cells, self._found = _by_row(cells), _by_row(found)
        self._places, first = batch.expectations.places, range(min(detailed, len(records)))
        tops = [(k, self._scores[k]["top_variable"]) for k in first]
        tops = [cell for cell in tops if cell[1] in self._places]
        known = batch.expectations.of(tops, context=True)
        self._telling = {k: list(each.context) for (k, _), each in zip(tops, known, strict=True)}
        self._usual = Expectations(batch.engine, batch.records, self._mended(first), own=own)
        self._broken = batch.engine.broken_rules(batch.raw[:, first])
        if len(self._places) <= _MOST_EXPECTED or len(records) == 1:
            self._usual.of((k, name) for k in first for name in self._places)

    def all(self) -> list[Case]:
        return [self._case(k) for k in range(len(self._scores))]

    def _mended(self, chosen: range) -> np.ndarray:
        """The records with their wrong values put right, lest the others look wrong too."""
        wrong = []
        for k, score in zip(chosen, self._scores, strict=False):
            shares = {c["variable"]: c["contribution"] for c in self._cells[score["row"]]}
            least = max(score["rarity"], _WORTH_MENDING * max(shares.values(), default=0))
            wrong += [(k, name) for name in shares if score["flagged"] and shares[name] > least]
        mended, known = self._batch.raw.copy(), self._batch.expectations
        known.of(wrong := [cell for cell in wrong if cell[1] in self._places])
        for k, name in wrong:
            mended[self._places[name], k] = known.ends[k, name][0]
        return mended

    def _case(self, k: int) -> Case:
        score, record = self._scores[k], self._records[k]
        cells, found = self._cells[score["row"]], self._found[score["row"]]
        counted = [each for each in found if each["points"] > 0]
        terms = [Term(name=cell["variable"], points=cell["contribution"]) for cell in cells]
        terms = terms or [Term(name=score["top_variable"], points=score["micad_score"])]
        terms += [
            Term(name=name, kind=kind, points=score[kind])
            for kind, name in {**_TERMS, "other": self._other(counted, score)}.items()
            if isinstance(score.get(kind), float) and (kind != "other" or abs(score[kind]) > 1e-9)
        ]
        suspects = [
            Value(name=name, text=record[name], expected=cell["words"], scale=_scale(cell))
            for cell in cells
            for name in [cell["variable"]]
        ]
        blamed = _blamed(suspects, cells, counted)
        return Case(
            **{key: score[key] for key in ("row", "score", "flagged", "top_variable", "reason")},
            id=id_of(self._model, self._batch.records, k),
            at_stake=at_stake(counted or found),
            suspects=blamed,
            terms=terms,
            findings=list(map(finding_of, found)),
            detail=self._detail(k, suspects, blamed) if k < self._detailed else None,
        )

    def _other(self, counted: list[dict[str, Any]], score: dict[str, Any]) -> str:
        """What the term `other` is made of."""
        if self._model.fitted.roles.amount and score["flagged"] and score.get("other", 0) < 0:
            return "Little money at stake"
        checks = dict.fromkeys(f["check"] for f in counted if f["check"] not in _OF_THE_ENGINE)
        parts = [f"{name} check" for name in checks]
        parts += ["money at stake"] if self._model.fitted.roles.amount and counted else []
        return ", ".join(parts).capitalize() or "Other checks"

    def _value(self, k: int, name: str, suspects: dict[str, Value]) -> Value:
        """A value of the whole record. A mere guess at one that is not suspect is left out."""
        value = Value(name=name, text=self._records[k][name])
        if name in suspects and self._scores[k]["flagged"]:
            value.expected = suspects[name].expected
        elif (k, name) in self._usual.ends:
            (known,), (expected, low, high) = self._usual.of([(k, name)]), self._usual.ends[k, name]
            actual = self._batch.raw[self._places[name], k]
            right = self._model.fitted.quality[name].get("accuracy") or 0
            if known.aspect != "time" and (known.low is not None or right >= _NO_MERE_GUESS):
                same = actual == expected or (known.value is None and known.expected is None)
                value.expected = expectation(known)
                value.usual = bool(same or low <= actual <= high)
        return value

    def _detail(self, k: int, values: list[Value], blamed: list[Value]) -> Detail:
        record, telling, places = self._records[k], self._telling.get(k, []), self._places
        suspects = {each.name: each for each in values}
        ahead = [name for name in (*suspects, *telling) if name in self._model.recipe.reference]
        shown = list(dict.fromkeys([*ahead, *(name for name in record if name in places)]))
        widths = np.cumsum([max(len(each), 8) + 3 for each in shown])
        fitting = max(int((widths <= _COMPARED_LETTERS).sum()), len({*ahead}))
        shown = shown[: min(fitting, _MOST_COMPARED)]
        if (
            (name := self._model.recipe.id) in self._model.recipe.reference
            and name in record
            and name not in shown
        ):
            shown.insert(0, str(name))
        rows = [record, *self._similar[k]]
        return Detail(
            record=[self._value(k, each, {v.name: v for v in blamed}) for each in record],
            peers=self._peers.get(self._scores[k]["peer_group"], ""),
            compared=shown,
            comparables=[[row[each] for each in shown] for row in rows],
            broken_rules=[text for text, broken in self._broken.items() if broken[k]],
        )

    @cached_property
    def _similar(self) -> list[list[dict[str, str]]]:
        """The comparable records of each case that has a detail."""
        comparables, places, found = Comparables(self._model), self._places, []
        for k, score in enumerate(self._scores[: self._detailed]):
            names = [cell["variable"] for cell in self._cells[score["row"]]]
            telling = self._telling.get(k, [])
            # Where either of two values may be wrong, the second is the best guide to the first.
            blind = [n for n in names if n in places and (n == names[0] or n not in telling)]
            record, name = self._batch.raw[:, k], id_of(self._model, self._batch.records, k)
            chosen = ([places[each] for each in own] for own in (blind, telling))
            found.append(comparables.find(record, name, *chosen))
        table = comparables.table.take(np.concatenate(found))
        shown = iter(shown_values(self._model.recipe.columns, table))
        return [list(islice(shown, len(each))) for each in found]

    @cached_property
    def _peers(self) -> dict[str, str]:
        return {
            group["name"]: f"{group['name']}, {group['share']:.0%} of the reference. "
            f"{group['description']}."
            if group["share"] < 1
            else "all records; the reference does not fall into groups."
            for group in self._model.fitted.groups
        }


def rejected_cases(model: Model, rows: pd.DataFrame, found: pd.DataFrame) -> list[Case]:
    """Return the cases of rejected rows, which have their findings and no more."""
    by_row = _by_row(found)
    return [
        Case(
            row=row,
            id=id_of(model, rows, k),
            score=0,
            flagged=True,
            top_variable=first["variable"] or "",
            reason=first["message"],
            at_stake=first["at_stake"],
            suspects=[],
            terms=[],
            findings=[finding_of(first)],
            detail=Detail(record=[Value(name=name, text=text) for name, text in values.items()]),
        )
        for k, (row, values) in enumerate(
            zip(rows[ROW], shown_values(model.recipe.columns, rows), strict=True)
        )
        for first in by_row[row][:1]
    ]


def shown_values(columns: list[Column], records: pd.DataFrame) -> list[dict[str, str]]:
    """Return each record's values as they read best; what could not be read, as it was written."""
    ids, shown = {c.name for c in columns if c.kind == "id"}, {}
    for name in records:
        if name not in (ROW, LABEL, CAUSE) and not name.startswith(WRITTEN):
            values = records[name].to_numpy(object, na_value=None)
            if written_name(name) in records:
                texts = records[written_name(name)].to_numpy(object, na_value=None)
                values = np.where(pd.isna(values), texts, values)
            shown[name] = [
                (as_text(v) or "blank") if name in ids else show(v, name) for v in values
            ]
    return [dict(zip(shown, each, strict=True)) for each in zip(*shown.values(), strict=True)]


def id_of(model: Model, records: pd.DataFrame, place: int) -> str | None:
    name = model.recipe.id
    return as_text(records[name].iloc[place]) if name in records else None


def finding_of(row: dict[str, Any]) -> Finding:
    related = [
        Related(**{**each, "values": json.loads(each["values"] or "{}")})
        for each in row["related"] or ()
    ]
    return Finding.model_validate({**row, "related": related})


def at_stake(found: list[dict[str, Any]]) -> float | None:
    return max((each["at_stake"] for each in found if each["at_stake"]), key=abs, default=None)


def _blamed(
    suspects: list[Value], cells: list[dict[str, Any]], counted: list[dict[str, Any]]
) -> list[Value]:
    """Leave out the values that are a little unusual, and have no part in what was found."""
    checks = {each["check"] for each in counted}
    if not checks or checks & _TERMS.keys():
        return suspects
    named = {each["variable"] for each in counted if each["check"] not in ("duplicate", "split")}
    least = _WORTH_MENDING * max((each["contribution"] for each in cells), default=0)
    named |= {c["variable"] for c in cells if "value" in checks and c["contribution"] >= least}
    return [each for each in suspects if each.name in named]


def _by_row(table: pd.DataFrame) -> dict[int, list[dict[str, Any]]]:
    rows = defaultdict(list)
    for each in table.astype(object).where(table.notna(), None).to_dict("records"):
        rows[each["row"]].append(each)
    return rows


def _scale(cell: dict[str, Any]) -> Scale | None:
    dated = cell["low_date"] is not None
    ends = [
        cell[name]
        for name in ("value", "expected", "low" + "_date" * dated, "high" + "_date" * dated)
    ]
    if None in ends:
        return None
    points = np.array(ends, "M8[s]").astype(float) if dated else np.array(ends, float)
    points /= 2  # so that no span overflows
    if not np.isfinite(points).all() or not np.ptp(points):
        return None
    value, expected, low, high = ((points - points.min()) / np.ptp(points)).round(3)
    return Scale(value=value, expected=expected, low=low, high=high)
