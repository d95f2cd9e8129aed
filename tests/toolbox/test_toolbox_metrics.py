"""Metrics against labels, and the quality of a variable's model."""

import json
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micad.config.detectors import MetricSettings
from micad.evaluation.labels import curves, detector_metrics
from micad.evaluation.quality import category_quality, regression_quality


def judge(labels: Any, scores: Any, flags: Any, budget: int = 2, **costs: float) -> dict[str, Any]:
    """Return one detector's metrics, as they come back from strict JSON."""
    detectors = {"one": (np.array(scores, dtype=float), np.array(flags, dtype=bool))}
    metrics = detector_metrics(
        np.array(labels, dtype=float), detectors, MetricSettings(**costs), budget
    )
    return json.loads(json.dumps(metrics["one"], allow_nan=False))


def test_utility_gives_the_worked_values() -> None:
    case = [1] * 2 + [0] * 98, [0] * 100, [False] * 100
    metrics = judge(*case)
    assert metrics["utility"] == pytest.approx(-0.2)
    assert metrics["normalised_utility"] == pytest.approx(-0.0101, abs=1e-5)
    assert metrics["precision"] is None
    assert metrics["best_threshold"] is None
    identity = judge(*case, caught=1, missed=0, false_alarm=0, passed=1)
    assert (identity["utility"], identity["normalised_utility"]) == (98, 0.98)


def test_every_metric_on_a_small_case_without_its_unlabelled_record() -> None:
    metrics = judge([np.nan, 1, 0, 1, 0, 0], [9, 5, 4, 3, 2, 1], [1, 1, 0, 0, 0, 0], beta=2)
    assert metrics.pop("confusion") == [[1, 1], [0, 3]]
    assert metrics == pytest.approx(
        {
            "auroc": 5 / 6,
            "ap": 5 / 6,
            "error_rate": 0.2,
            "accuracy": 0.8,
            "precision": 1,
            "recall": 0.5,
            "f_beta": 5 / 9,
            "precision_at_budget": 0.5,
            "recall_at_budget": 0.5,
            "utility": 0.3,
            "normalised_utility": 0.3 / 10.3,
            "best_threshold": 3,
            "best_utility": 9.2,
        }
    )


def test_the_order_of_tied_records_earns_nothing() -> None:
    assert judge([1, 1, 0, 0], [0] * 4, [0] * 4)["precision_at_budget"] == 0.5


def test_undefined_metrics_are_none() -> None:
    metrics = judge([0, 0], [1, 2], [0, 1])
    assert (
        metrics["auroc"]
        is metrics["ap"]
        is metrics["recall"]
        is metrics["recall_at_budget"]
        is None
    )
    metrics = judge([np.nan], [1], [1])
    assert metrics.pop("confusion") == [[0, 0], [0, 0]]
    assert set(metrics.values()) == {None}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1, max_size=20))
def test_no_threshold_beats_the_best(rows: list[tuple[bool, int]]) -> None:
    labels, scores = np.array(rows).T
    tried = [judge(labels, scores, scores >= cut) for cut in {*scores, 6}]
    assert tried[0]["best_utility"] == pytest.approx(max(metrics["utility"] for metrics in tried))


def test_curves_are_short_and_hold_the_peak() -> None:
    random = np.random.default_rng(0)
    labels = (random.random(20_000) < 0.02).astype(float)
    scores = random.normal(3 * labels)
    lines = json.loads(json.dumps(curves(labels, scores, MetricSettings()), allow_nan=False))
    assert 30 < len(lines["utility"]["checked"]) <= 100
    assert max(lines["utility"]["utility"]) == judge(labels, scores, labels)["best_utility"]
    assert lines["precision_recall"]["recall"][-1] == 1
    assert lines["precision_recall"]["precision"][-1] == labels.mean()
    assert curves(labels * np.nan, scores, MetricSettings())["utility"]["checked"] == []


def test_regression_quality() -> None:
    metrics = regression_quality([1, 2, 6, np.nan], [2, 2, 4, 1])
    expected = {"mse": 5 / 3, "rmse": (5 / 3) ** 0.5, "mae": 1, "nmse": 5 / 14, "nmae": 0.5}
    assert metrics == pytest.approx(expected)
    assert regression_quality([0.1] * 3, [0.2] * 3)["nmse"] is None
    assert regression_quality([], [])["mse"] is None


def test_category_quality() -> None:
    assert category_quality(np.array(["b", "a", "a", "a", None]), ["b", "a", "b", "c", "a"]) == {
        "accuracy": 0.5,
        "baseline_accuracy": 0.75,
        "classes": ["a", "b", "c"],
        "confusion": [[1, 1, 1], [0, 1, 0], [0, 0, 0]],
    }
    assert category_quality(np.arange(13), np.arange(13))["confusion"] is None
    assert category_quality([], [])["accuracy"] is None
