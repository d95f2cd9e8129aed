"""Categories that are more common than the user expects."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field
from scipy.special import bdtr

from micad.core.variables import Probability, as_table, column, count_categories, look_up
from micad.detectors.base import TableDetector
from micad.schemas.columns import match_key

_LARGEST_RATIO = 1000.0
_ROUNDING = 0.011  # so that three shares of 0.33 make a whole


def _of_a_whole(expected: dict[str, dict[str, float]] | None) -> Any:
    if not expected:
        raise ValueError(
            "it needs the shares that you expect. "
            "Add them like this: expected.region = { North = 0.4, South = 0.6 }"
        )
    for name, shares in expected.items():
        if (total := sum(shares.values())) > 1 + _ROUNDING:
            raise ValueError(f"the shares of '{name}' add up to {total:g}. Lower them to 1 at most")
        if len({match_key(value) for value in shares}) < len(shares):
            raise ValueError(f"a category of '{name}' is listed twice. Keep one spelling")
    return expected


Expected = dict[str, Annotated[dict[str, Annotated[float, Field(ge=0, le=1)]], Field(min_length=1)]]


@dataclass(eq=False, repr=False)
class Shares(TableDetector):
    """Flag the records of a category that holds more of the reference than `expected` says.

    `expected` maps a variable to its categories' shares; those not listed share what is left.
    The score is the actual share over the expected one where a binomial test at `alpha` finds an
    excess, and otherwise 1. Above `ratio` it is flagged. A category that is expected never to
    occur scores 1000.
    """

    expected: Annotated[Expected | None, AfterValidator(_of_a_whole)] = None
    ratio: Annotated[float, Field(ge=1, lt=_LARGEST_RATIO)] = 1.25
    alpha: Probability = 0.01

    def compare(self, X: Any) -> pd.DataFrame:
        """Return the `expected` and `actual` share of each `variable` and `value` in any table.

        A blank `value` stands for all that are not listed. `p_value` is two-sided, and corrected
        for the number of the variable's categories.
        """
        self.check_params()
        table = as_table(X)
        found = []
        for name, shares in (self.expected or {}).items():
            counts = count_categories(column(table, name))
            total = sum(counts.values())
            listed = [counts.get(match_key(value), 0) for value in shares]
            rest = 1 - sum(shares.values())
            expected = np.array([*shares.values(), rest if rest > 1e-9 else 0])
            records = np.array([*listed, total - sum(listed)])
            tails = bdtr(records, total, expected), bdtr(total - records, total, 1 - expected)
            comparison = {
                "variable": name,
                "value": [*shares, None],
                "expected": expected,
                "actual": records / max(total, 1),
                "p_value": np.minimum(2 * len(shares) * np.minimum(*tails), 1),
            }
            found.append(pd.DataFrame(comparison))
        return pd.concat(found, ignore_index=True)

    def _fit(self, table: pd.DataFrame) -> None:
        found = self.compare(table)
        ratios = (found["actual"] / found["expected"]).where(found["p_value"] < self.alpha, 1)
        found["score"] = ratios.mask(found["expected"] == 0, np.inf).clip(1, _LARGEST_RATIO)
        self.ratios_: dict[str, dict[str, float]] = {}
        self.unlisted_: dict[str, float] = {}
        for name, rows in found.groupby("variable"):
            *listed, self.unlisted_[name] = rows["score"].tolist()
            keys = map(match_key, rows["value"].iloc[:-1])
            self.ratios_[name] = dict(zip(keys, listed, strict=True))
        self.threshold_ = float(self.ratio)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        scores = np.ones(len(table))
        for name, ratios in self.ratios_.items():
            found = look_up(column(table, name), ratios, self.unlisted_[name], blank=1)
            scores = np.maximum(scores, found)
        return scores
