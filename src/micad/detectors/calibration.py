"""Setting a model's weights, and the threshold and p-values that follow from them."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.learnt.term import evidence_of
from micad.config import Settings
from micad.core.encoding import Variable, encode
from micad.core.sampling import lots
from micad.detectors.model import Model

_CALIBRATION_ROWS = 20_000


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
        votes, _ = learnt.jury.predict_proba(table, evidence_of(engine, judgement))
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


def weights_of(variables: list[Variable], settings: Settings) -> np.ndarray:
    """Return each variable's weight: 1 unless set."""
    return np.array([settings.weights.get(variable.name, 1.0) for variable in variables])
