"""Reading a label column as anomaly, normal or unlabelled."""

import re

import pyarrow as pa

from micad.config import InputError, Settings
from micad.reading.arrays import map_distinct
from micad.reading.yes_no import NO_WORDS, YES_WORDS
from micad.schemas.columns import match_key

ANOMALY = 1.0
NORMAL = 0.0

_ANOMALY_WORDS = YES_WORDS | {"positive", "anomaly", "anomalous", "outlier", "fraud", "fraudulent"}
_NORMAL_WORDS = (
    NO_WORDS
    | {"negative", "normal", "inlier", "ok", "clean"}
    | {"legit", "legitimate", "genuine", "not fraud"}
)
_UNLABELLED_WORDS = {"n/a", "na", "nan", "null", "-"}


def read_labels(texts: pa.Array, settings: Settings) -> pa.Array:
    """Return 1 for an anomaly, 0 for a normal record and NaN for an unlabelled one.

    Without the settings `positive` and `negative`, a word that is no obvious yes or no raises
    InputError. With one of them, every other word means the opposite. With both, it is unlabelled.
    """
    positive = _keys_of_setting(settings.positive)
    negative = _keys_of_setting(settings.negative)
    if positive & negative:
        raise InputError("'positive' and 'negative' are the same value. Change one of them.")
    is_configured = bool(positive or negative)
    anomaly_keys = positive if is_configured else _ANOMALY_WORDS
    normal_keys = negative if is_configured else _NORMAL_WORDS

    def label_of(text: str) -> float | None:
        """Return the label for one cell, or None if it is unlabelled."""
        key = _label_key(text)
        if key in anomaly_keys:
            return ANOMALY
        if key in normal_keys:
            return NORMAL
        if key in _UNLABELLED_WORDS or (positive and negative):
            return None
        if is_configured:
            return NORMAL if positive else ANOMALY
        raise InputError(
            f"The label '{settings.label}' holds '{text[:40]}', which is no obvious yes or no. "
            "Set 'positive' (--positive) to the value that marks an anomaly, and 'negative' "
            "(--negative) too if other values mean that nobody checked."
        )

    labels = map_distinct(
        texts, lambda words: pa.array(map(label_of, words.to_pylist()), pa.float64())
    )
    return labels.fill_null(float("nan"))


def _label_key(value: object) -> str:
    """Return the form in which labels are compared, in which 1.0 is 1."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", match_key(str(value)))


def _keys_of_setting(value: object) -> set[str]:
    """Return the label keys that the setting `positive` or `negative` stands for."""
    if value is None:
        return set()
    if isinstance(value, bool):
        return _ANOMALY_WORDS if value else _NORMAL_WORDS
    return {_label_key(value)}
