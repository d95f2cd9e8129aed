"""From a reference to a model."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from micad.config import InputError, Settings
from micad.detectors.calibrated.leans import Leans
from micad.detectors.calibrated.plan import CalibratedPlan
from micad.detectors.classic import ClassicPlan
from micad.detectors.encoding import Variable, content_hashes, encode, fit_variables, scramble
from micad.detectors.engine import Engine, Plan
from micad.detectors.learnt import Learnt, evidence_of
from micad.detectors.model import Fitted, Model
from micad.detectors.parallel import in_threads, single_threaded
from micad.detectors.peer_groups import PeerGroups
from micad.detectors.sampling import Chunks, draw, lots
from micad.detectors.toolbox import build
from micad.evaluation.quality import category_quality, regression_quality
from micad.reading.names import resolve
from micad.schemas.columns import LABEL, Column

FEWEST_RECORDS = 30
_CALIBRATION_ROWS = 20_000
_GROSS_EVIDENCE = 6
_QUALITY_ROWS = 1500


@dataclass
class Fit:
    """A fit in steps, so that the variables can be spread over threads or machines."""

    columns: list[Column]
    settings: Settings
    reference: pd.DataFrame
    records: int
    learnt: Learnt | None = None  # from verdicts, by an earlier model

    @classmethod
    def begin(cls, chunks: Chunks, columns: list[Column], settings: Settings) -> "Fit":
        """Check the settings against the columns, and draw the sample to learn from."""
        settings = resolve(settings, [column.name for column in columns], strict=False)
        _check(columns, settings)
        wanted = (settings.entity, settings.peer_groups.by)
        kept = [c.name for c in columns if c.role in ("variable", "id") or c.name in wanted]

        def usable() -> Iterator[pd.DataFrame]:
            for chunk in chunks():
                yield (chunk[chunk[LABEL] == 0] if settings.clean_only else chunk)[kept]

        reference, records = draw(usable, [c.name for c in columns if c.role == "variable"])
        if records < FEWEST_RECORDS:
            clean = " known to be clean" * settings.clean_only
            raise InputError(
                f"The reference has {records} records{clean}, and a fit needs at least "
                f"{FEWEST_RECORDS}. Give a longer table, or score this one with a trained model."
            )
        return cls(columns, settings, reference.reset_index(drop=True), records)

    @cached_property
    def variables(self) -> list[Variable]:
        return fit_variables(self.reference[[c.name for c in self.columns if c.role == "variable"]])

    @cached_property
    def plan(self) -> Plan:
        kind = ClassicPlan if self.settings.method == "classic" else CalibratedPlan
        with single_threaded():
            return kind(self.variables, encode(self.variables, self.reference))

    def run(self) -> Model:
        """Do all the steps here."""
        return self.finish(in_threads(self.plan.fit_variable, range(len(self.variables))))

    def finish(self, parts: list[Any]) -> Model:
        """Make the model from what `plan.fit_variable` gave for each variable."""
        settings, raw = self.settings, encode(self.variables, self.reference)
        engine = self.plan.assemble(parts, weights_of(self.variables, settings))
        # In the order of their content, so that the order of the table has no bearing.
        order = np.argsort(scramble(content_hashes(raw)), kind="stable")
        table = self.reference[[variable.name for variable in self.variables]].take(order)
        by = settings.peer_groups.by
        peers = PeerGroups(**settings.peer_groups.model_dump(), weights=dict(settings.weights))
        peers.fit(table.assign(**{by: self.reference[by].take(order)}) if by else table)
        toolbox = {name: each.fit(table) for name, each in build(settings.detectors).items()}
        leans = None
        if settings.entity:
            plan = (
                self.plan
                if isinstance(self.plan, CalibratedPlan)
                else CalibratedPlan(self.variables, raw)
            )
            leans = Leans.fit(plan, settings.entity)
        some = raw[:, order[np.argsort(lots(0, len(order)))[:_QUALITY_ROWS]]]
        quality = _quality(engine, some)
        fitted = Fitted(engine, peers, toolbox, leans, np.empty(0), 0.0, quality, self.learnt)
        return calibrated(Model(self.columns, settings, self.reference, self.records, fitted))


def calibration_records(model: Model) -> pd.DataFrame:
    """Return the records of the reference on which scores are calibrated."""
    table = model.reference
    return table[lots(0, len(table)) < _CALIBRATION_ROWS / len(table)]


def calibrated(model: Model) -> Model:
    """Return `model` with the reference's scores and the threshold that its parts now give."""
    table, engine = calibration_records(model), model.fitted.engine
    _, judgement = model.judge(table, own=True)
    rate, sound = model.settings.false_alarm_rate, np.arange(len(table))
    if learnt := model.fitted.learnt:
        votes, _ = learnt.jury.hear(table, evidence_of(engine, judgement))
        unlearnt = learnt.unlearnt(engine, judgement)
        learnt = learnt.anchored(votes, unlearnt > learnt.unit, rate)
        sound = sound[learnt.sound(votes, unlearnt > learnt.unit)]
        rate = learnt.rate_left(rate, unlearnt, model.records)
        model = with_fitted(model, learnt=learnt, threshold=learnt.unit)
    scores = model.scores(table, judgement)["score"].to_numpy()
    threshold = engine.threshold(judgement.take(sound), scores[sound], rate)
    model = with_fitted(model, threshold=threshold)
    if learnt:  # gross wrong values are held above the threshold, and so move with it
        scores = model.scores(table, judgement)["score"].to_numpy()
    return with_fitted(model, scores=np.sort(scores))


def reweighed(model: Model, weights: dict[str, float]) -> Model:
    """Return `model` with these weights changed. It has yet to be `calibrated`."""
    settings = model.settings.model_copy(update={"weights": {**model.settings.weights, **weights}})
    engine = model.fitted.engine
    raw = encode(engine.variables, model.reference)
    engine = engine.reweighed(weights_of(engine.variables, settings), raw)
    peers = copy(model.fitted.peers).set_params(weights=dict(settings.weights))
    return with_fitted(replace(model, settings=settings), engine=engine, peers=peers)


def with_fitted(model: Model, **parts: Any) -> Model:
    """Return `model` with some of its fitted parts replaced."""
    return replace(model, fitted=replace(model.fitted, **parts))


def refit_without(model: Model, broken: list[str]) -> Fit:
    """Begin to fit `model` anew on its own reference, without the variables that are broken."""
    note = "broken in this batch"
    columns = [
        column.model_copy(update={"role": "left out", "note": note})
        if column.name in broken
        else column
        for column in model.columns
    ]
    settings = model.settings
    if settings.peer_groups.by in broken:
        groups = settings.peer_groups.model_copy(update={"by": None})
        settings = settings.model_copy(update={"peer_groups": groups})
    detectors = {name: _spared(keys, broken) for name, keys in settings.detectors.items()}
    settings = settings.model_copy(update={"detectors": detectors})
    if not any(c.role == "variable" and settings.weights.get(c.name, 1) for c in columns):
        names = ", ".join(f"'{name}'" for name in broken)
        raise InputError(
            f"Every variable of this batch is broken: {names}. Check the export, or train anew."
        )
    return Fit(columns, settings, model.reference, model.records, model.fitted.learnt)


def weights_of(variables: list[Variable], settings: Settings) -> np.ndarray:
    """Return each variable's weight: 1 unless set."""
    return np.array([settings.weights.get(variable.name, 1.0) for variable in variables])


def _spared(keys: dict[str, Any], broken: list[str]) -> dict[str, Any]:
    """A detector's settings, less the broken columns wherever they list some."""
    spared = dict(keys)
    for key, value in keys.items():
        if isinstance(value, dict):
            spared[key] = {name: each for name, each in value.items() if name not in broken}
        elif isinstance(value, list):
            spared[key] = [name for name in value if name not in broken] or None
    return spared


def _check(columns: list[Column], settings: Settings) -> None:
    names = [column.name for column in columns if column.role == "variable"]
    if not names:
        left = "; ".join(f"'{c.name}': {c.note or c.role}" for c in columns[:10])
        raise InputError(
            f"No column is left to judge ({left}). Set a column's kind, or mend the table."
        )
    if not any(settings.weights.get(name, 1) for name in names):
        raise InputError("Every variable has the weight 0. Give at least one a weight above it.")
    if settings.clean_only and not settings.label:
        raise InputError(
            "Fitting on the clean records needs a label that marks them. Give --label."
        )
    if settings.amount and settings.amount not in [c.name for c in columns if c.kind == "number"]:
        raise InputError(
            f"The amount '{settings.amount}' is not a column of numbers. Name one that is."
        )
    build(settings.detectors)


def _quality(engine: Engine, raw: np.ndarray) -> dict[str, dict[str, Any]]:
    """How well each variable is predicted in records that its model has not seen.

    Those with a gross error are left out: one sentinel would decide every squared error.
    """
    sound = engine.judge(raw, own=True).evidence.max(axis=0) < _GROSS_EVIDENCE
    raw = raw[:, sound] if sound.any() else raw

    def measure(place: int) -> dict[str, Any]:
        variable = engine.variables[place]
        expected = engine.expect(raw, place, own=True, context=False).value
        if variable.kind != "category":
            return {"kind": variable.kind, **regression_quality(raw[place], expected)}
        names = np.array([*variable.spellings, "(rare)", "(blank)"], dtype=object)
        actual, guessed = (
            names[np.where(np.isnan(v), -1, np.where(v < 0, -2, v)).astype(int)]
            for v in (raw[place], expected)
        )
        return {"kind": variable.kind, **category_quality(actual, guessed)}

    found = in_threads(measure, range(len(raw)))
    return {variable.name: each for variable, each in zip(engine.variables, found, strict=True)}
