"""Fields that give the verdict away, because they were filled in after it."""

import numpy as np
import pandas as pd

from micad.core.encoding import Variable

_STRAYS = 0.01  # the share of records that may break a leak's pattern
_FEWEST = 5


def find_leaks(table: pd.DataFrame, anomalous: np.ndarray) -> dict[str, str]:
    """Return each leaking variable with the sign that shows it.

    A value that merely predicts well is no leak: that is what learning is for.
    """
    found = {name: _sign(table[name], anomalous) for name in table.columns}
    return {name: sign for name, sign in found.items() if sign}


def _sign(values: pd.Series, anomalous: np.ndarray) -> str:
    filled = values.notna().to_numpy()
    if _marks(filled, anomalous, 0.3):
        return "it is filled only for anomalies"
    if _marks(filled, ~anomalous, 0.9):
        return "it is filled only for normal records"
    encoded = Variable.fit("value", values).encode(values.to_frame("value"))
    codes = pd.factorize(encoded, use_na_sentinel=False)[0]
    if _marks(codes != np.bincount(codes[~anomalous]).argmax(), anomalous, 0.95):
        return "it has one value for normal records, and never that value for anomalies"
    return ""


def _marks(mark: np.ndarray, chosen: np.ndarray, share: float) -> bool:
    """True where `mark` is on `share` or more of the chosen records, and on next to no other."""
    hits, strays = int(mark[chosen].sum()), int(mark[~chosen].sum())
    rare = strays <= min(_STRAYS * (~chosen).sum(), 0.1 * hits)
    return bool(rare and hits >= max(share * chosen.sum(), _FEWEST))
