"""Reading a label column as anomaly, normal or unlabelled."""

import re

import pyarrow as pa

from micad.config import InputError, Settings
from micad.reading.cells import on_distinct
from micad.reading.yes_no import FALSE, TRUE
from micad.schemas.columns import match_key

_YES = TRUE | {"positive", "anomaly", "anomalous", "outlier", "fraud", "fraudulent"}
_NO = FALSE | {"negative", "normal", "inlier", "ok", "clean", "legit", "legitimate", "genuine"}
_NO |= {"not fraud"}
_BLANK = {"n/a", "na", "nan", "null", "-"}


def read_labels(texts: pa.Array, settings: Settings) -> pa.Array:
    """Return 1 for an anomaly, 0 for a normal record and NaN for an unlabelled one."""
    positive, negative = _keys(settings.positive), _keys(settings.negative)
    if positive & negative:
        raise InputError("'positive' and 'negative' are the same value. Change one of them.")

    def label(text: str) -> float | None:
        key = _key(text)
        if key in (positive if positive or negative else _YES):
            return 1
        if key in (negative if positive or negative else _NO):
            return 0
        if key in _BLANK or (positive and negative):
            return None
        if positive or negative:
            return 0 if positive else 1
        raise InputError(
            f"The label '{settings.label}' holds '{text[:40]}', which is no obvious yes or no. "
            "Set 'positive' (--positive) to the value that marks an anomaly, and 'negative' "
            "(--negative) too if other values mean that nobody checked."
        )

    labels = on_distinct(texts, lambda words: pa.array(map(label, words.to_pylist()), pa.float64()))
    return labels.fill_null(float("nan"))


def _key(value: object) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", match_key(str(value)))


def _keys(value: object) -> set[str]:
    if isinstance(value, bool):
        return _YES if value else _NO
    return set() if value is None else {_key(value)}
