"""Scored records, each with its suspect values, the terms of its score and its surroundings."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from micad.core.encoding import encode
from micad.core.wording import Finding, expectation, show
from micad.detectors.model import Model
from micad.report.comparables import Comparables
from micad.report.summary import Case, Detail, Scale, Term, Value
from micad.schemas.columns import LABEL, ROW

_MOST_COMPARED = 8
_COMPARED_LETTERS = 85  # the width of the table of comparable records
_WORTH_MENDING = 0.3  # of the record's largest contribution
_NO_MERE_GUESS = 0.8  # the share of a category's values that are predicted rightly


class Cases:
    """Describes `records`, whose rows of `scores.parquet` are `scores`, in the same order.

    `cells` has the `row`, `variable` and `contribution` of their suspect values. The first
    `detailed` get a `Detail`, which with `every` says what was expected of each value.
    """

    def __init__(
        self,
        model: Model,
        records: pd.DataFrame,
        scores: pd.DataFrame,
        cells: pd.DataFrame,
        *,
        own: bool,
        amount: str | None,
        detailed: int,
        every: bool,
    ) -> None:
        self._model, self._own, self._amount, self._detailed = model, own, amount, detailed
        self._names, self._scores = model.variables, scores.to_dict("records")
        self._places = {name: place for place, name in enumerate(self._names)}
        self._values = {
            name: values.to_numpy(object, na_value=None)
            for name, values in records.items()
            if name not in (ROW, LABEL)
        }
        self._raw = encode(model.fitted.engine.variables, records)
        self._shares: dict[int, dict[str, float]] = defaultdict(dict)
        for row, name, points in cells[["row", "variable", "contribution"]].itertuples(index=False):
            self._shares[row][name] = points
        self._found: dict[tuple[int, str], tuple[Finding, tuple[float, float, float]]] = {}
        self._telling: dict[int, list[int]] = {}
        self._ids = {c.name for c in model.columns if c.kind == "id"}
        for name in self._names:
            suspect = [k for k, s in enumerate(self._scores) if name in self._shares[s["row"]]]
            leading = [k for k in suspect if k < detailed and self._top(k) == name]
            self._expect(name, leading, self._raw, context=True)
            self._expect(name, sorted({*suspect} - {*leading}), self._raw)
        mended = self._mended()
        for name in self._names:
            wanted = range(len(records) if name == amount else min(len(records), every * detailed))
            self._expect(name, [k for k in wanted if (k, name) not in self._found], mended)

    def all(self) -> list[Case]:
        return [self._case(k) for k in range(len(self._scores))]

    def _top(self, k: int) -> str:
        return self._scores[k]["top_variable"]

    def _expect(self, name: str, chosen: list[int], raw: np.ndarray, context: bool = False) -> None:
        if not chosen:
            return
        engine, place = self._model.fitted.engine, self._places[name]
        found = engine.expect(raw[:, chosen], place, own=self._own, context=context)
        for at, k in enumerate(chosen):
            ends = found.value[at], found.low[at], found.high[at]
            expected, low, high = map(engine.variables[place].decode, ends)
            finding = Finding(name, self._values[name][k], expected, low, high, found.aspect[at])
            self._found[k, name] = finding, ends
            if context:
                self._telling[k] = found.context[at]

    def _mended(self) -> np.ndarray:
        """The records with their wrong values put right, lest the others look wrong too."""
        mended = self._raw.copy()
        for (k, name), (_, ends) in self._found.items():
            score, shares = self._scores[k], self._shares[self._scores[k]["row"]]
            least = max(score["rarity"], _WORTH_MENDING * max(shares.values()))
            if score["flagged"] and shares[name] > least:
                mended[self._places[name], k] = ends[0]
        return mended

    def _case(self, k: int) -> Case:
        score = self._scores[k]
        shares = self._shares[score["row"]]
        terms = [Term(name=name, points=points) for name, points in shares.items()]
        terms.append(Term(name="Rarity as a whole", kind="rarity", points=score["rarity"]))
        if isinstance(score.get("learnt"), float):
            terms.append(Term(name="Learnt from verdicts", kind="learnt", points=score["learnt"]))
        ids = self._values.get(self._model.id)
        name = None if ids is None else id_text(ids[k])
        return Case(
            row=score["row"],
            id=name,
            score=score["score"],
            flagged=score["flagged"],
            top_variable=score["top_variable"],
            reason=score["reason"],
            at_stake=self._at_stake(k),
            suspects=[self._suspect(k, each) for each in shares],
            terms=terms,
            detail=self._detail(k, name, list(shares)) if k < self._detailed else None,
        )

    def _at_stake(self, k: int) -> float | None:
        if self._amount is None:
            return None
        finding, _ = self._found[k, self._amount]
        if finding.value is None or finding.expected is None:
            return None
        return gap if np.isfinite(gap := finding.value - finding.expected) else None

    def _suspect(self, k: int, name: str) -> Value:
        finding, ends = self._found[k, name]
        scale = _scale(self._raw[self._places[name], k], *ends)
        return Value(
            name=name, text=show(finding.value, name), expected=expectation(finding), scale=scale
        )

    def _value(self, k: int, name: str) -> Value:
        """A value of the whole record. A mere guess at one that is not suspect is left out."""
        value = Value(name=name, text=self._text(self._values[name][k], name))
        if (k, name) in self._found:
            finding, (expected, low, high) = self._found[k, name]
            actual = self._raw[self._places[name], k]
            right = self._model.fitted.quality[name].get("accuracy") or 0
            suspect = self._scores[k]["flagged"] and name in self._shares[self._scores[k]["row"]]
            if suspect or finding.low is not None or right >= _NO_MERE_GUESS:
                value.expected = expectation(finding)
                same = actual == expected or (finding.value is None and finding.expected is None)
                value.usual = bool(same or low <= actual <= high) and not suspect
        return value

    def _text(self, value: Any, name: str) -> str:
        return (id_text(value) or "blank") if name in self._ids else show(value, name)

    def _detail(self, k: int, name: str | None, suspects: list[str]) -> Detail:
        telling = self._telling.get(k, [])
        # Where either of two values may be wrong, the second is the best guide to the first.
        blamed = self._places[self._top(k)]
        blind = [self._places[each] for each in suspects if self._places[each] not in telling]
        found = self._comparables.find(self._raw[:, k], name, [blamed, *blind], telling)
        ahead = [*suspects, *(self._names[place] for place in telling)]
        shown = list(dict.fromkeys([*ahead, *(n for n in self._values if n in self._places)]))
        widths = np.cumsum([max(len(each), 8) + 3 for each in shown])
        fitting = max(int((widths <= _COMPARED_LETTERS).sum()), len({*ahead}))
        shown = shown[: min(fitting, _MOST_COMPARED)]
        if self._model.id in found and self._model.id in self._values:
            shown.insert(0, str(self._model.id))
        rows = [[self._values[each][k] for each in shown]]
        rows += map(list, zip(*(found[each].tolist() for each in shown), strict=True))
        return Detail(
            record=[self._value(k, each) for each in self._values],
            peers=self._peers.get(self._scores[k]["peer_group"], ""),
            compared=shown,
            comparables=[list(map(self._text, row, shown)) for row in rows],
        )

    @cached_property
    def _comparables(self) -> Comparables:
        return Comparables(self._model)

    @cached_property
    def _peers(self) -> dict[str, str]:
        return {
            group["name"]: f"{group['name']}, {group['share']:.0%} of the reference. "
            f"{group['description']}."
            if group["share"] < 1
            else "all records; the reference does not fall into groups."
            for group in self._model.fitted.peers.profiles()
        }


def id_text(value: Any) -> str | None:
    """Return an id with all its digits, or None for a blank."""
    if value is None or pd.isna(value):
        return None
    return f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value)


def _scale(value: float, expected: float, low: float, high: float) -> Scale | None:
    points = np.array([value, expected, low, high]) / 2  # halved, so that no span overflows
    if not np.isfinite(points).all() or not np.ptp(points):
        return None
    value, expected, low, high = ((points - points.min()) / np.ptp(points)).round(3)
    return Scale(value=value, expected=expected, low=low, high=high)
