"""Fields that give the verdict away, because they were filled in after it.

The thresholds are empirical choices.
"""

import numpy as np
import pandas as pd

from micad.core.encoding import Variable

# The share of one class that must show each sign of a leak.
_FILLED_ANOMALIES = 0.3
_FILLED_NORMAL = 0.9
_DIFFERING_ANOMALIES = 0.95
_MIN_MARKED = 5  # and the fewest records

# The other class may show it in this share of its records, up to this share of the marked ones.
_MAX_STRAY_SHARE = 0.01
_MAX_STRAYS_A_MARK = 0.1


def find_leaks(table: pd.DataFrame, anomalous: np.ndarray) -> dict[str, str]:
    """Return the name of each leaking column of `table`, with a clause that says how it shows.

    `anomalous` is True for each record with the verdict 'anomaly'. A value that merely predicts
    well is no leak: that is what learning is for.
    """
    symptoms = {name: _leak_symptom(table[name], anomalous) for name in table.columns}
    return {name: symptom for name, symptom in symptoms.items() if symptom}


def _leak_symptom(values: pd.Series, anomalous: np.ndarray) -> str | None:
    """Return a clause that says how one column gives the verdict away; None if it does not."""
    is_filled = values.notna().to_numpy()
    if _marks_only(is_filled, anomalous, _FILLED_ANOMALIES):
        return "it is filled only for anomalies"
    if _marks_only(is_filled, ~anomalous, _FILLED_NORMAL):
        return "it is filled only for normal records"
    encoded = Variable.fit("value", values).encode(values.to_frame("value"))
    codes, _ = pd.factorize(encoded, use_na_sentinel=False)
    usual_code = np.bincount(codes[~anomalous]).argmax()
    if _marks_only(codes != usual_code, anomalous, _DIFFERING_ANOMALIES):
        return "it has one value for normal records, and never that value for anomalies"
    return None


def _marks_only(is_marked: np.ndarray, is_in_class: np.ndarray, min_share: float) -> bool:
    """Return True if at least `min_share` of a class is marked, and next to no other record."""
    marked = int(is_marked[is_in_class].sum())
    strays = int(is_marked[~is_in_class].sum())
    min_marked = max(min_share * is_in_class.sum(), _MIN_MARKED)
    max_strays = min(_MAX_STRAY_SHARE * (~is_in_class).sum(), _MAX_STRAYS_A_MARK * marked)
    return bool(marked >= min_marked and strays <= max_strays)
