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

_MAX_RATIO = 1000.0  # stands in for infinity, since every score is finite
_ROUNDING = 0.011  # shares may exceed a whole by this much, for having been rounded
_FLOAT_ERROR = 1e-9  # a remaining share this small is none

_Share = Annotated[float, Field(ge=0, le=1)]
_SharesByVariable = dict[str, Annotated[dict[str, _Share], Field(min_length=1)]]


def _validate_expected(expected: dict[str, dict[str, float]] | None) -> Any:
    """Return `expected`; raise ValueError if it is empty, exceeds a whole or repeats a level."""
    if not expected:
        raise ValueError(
            "it needs the shares that you expect. "
            "Add them like this: expected.region = { North = 0.4, South = 0.6 }"
        )
    for name, shares in expected.items():
        total = sum(shares.values())
        if total > 1 + _ROUNDING:
            raise ValueError(f"the shares of '{name}' add up to {total:g}. Lower them to 1 at most")
        if len({match_key(value) for value in shares}) < len(shares):
            raise ValueError(f"a category of '{name}' is listed twice. Keep one spelling")
    return expected


@dataclass(eq=False, repr=False)
class Shares(TableDetector):
    """Flag the records of a category that holds more of the reference than `expected` says.

    The score is the actual share over the expected one where a binomial test finds an excess, and
    otherwise 1. A category that is expected never to occur scores 1000.

    Attributes:
        expected: For each variable, its categories' shares. Those not listed share what is left.
        ratio: The score above which a record is flagged.
        alpha: The significance level of the test.
        ratios_: For each variable, the score of every listed category, by its key.
        unlisted_: For each variable, the score of all other categories.
    """

    expected: Annotated[_SharesByVariable | None, AfterValidator(_validate_expected)] = None
    ratio: Annotated[float, Field(ge=1, lt=_MAX_RATIO)] = 1.25
    alpha: Probability = 0.01

    def compare(self, X: Any) -> pd.DataFrame:
        """Return the `expected` and `actual` share of each `variable` and `value` in any table.

        A blank `value` stands for all that are not listed. `p_value` is two-sided, and corrected
        for the number of the variable's categories.
        """
        self.check_params()
        table = as_table(X)
        expected = self.expected or {}
        comparisons = [_compare_variable(table, name, shares) for name, shares in expected.items()]
        return pd.concat(comparisons, ignore_index=True)

    def _fit(self, table: pd.DataFrame) -> None:
        """Work out the score of every category, from its share of the reference."""
        comparison = self.compare(table)
        ratios = comparison["actual"] / comparison["expected"]
        ratios = ratios.where(comparison["p_value"] < self.alpha, 1)
        comparison["score"] = ratios.mask(comparison["expected"] == 0, np.inf).clip(1, _MAX_RATIO)
        self.ratios_: dict[str, dict[str, float]] = {}
        self.unlisted_: dict[str, float] = {}
        for name, rows in comparison.groupby("variable"):
            *listed_scores, unlisted_score = rows["score"].tolist()
            listed_keys = [match_key(value) for value in rows["value"].iloc[:-1]]
            self.ratios_[name] = dict(zip(listed_keys, listed_scores, strict=True))
            self.unlisted_[name] = unlisted_score
        self.threshold_ = float(self.ratio)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """Return the highest score among each record's categories. A blank scores 1."""
        scores = np.ones(len(table))
        for name, ratio_of_key in self.ratios_.items():
            ratios = look_up(column(table, name), ratio_of_key, self.unlisted_[name], blank=1)
            scores = np.maximum(scores, ratios)
        return scores


def _compare_variable(table: pd.DataFrame, name: str, shares: dict[str, float]) -> pd.DataFrame:
    """Return the rows of `Shares.compare` for one variable, with the unlisted categories last."""
    count_of_key = count_categories(column(table, name))
    total = sum(count_of_key.values())
    listed_counts = [count_of_key.get(match_key(value), 0) for value in shares]
    counts = np.array([*listed_counts, total - sum(listed_counts)])
    remainder = 1 - sum(shares.values())
    expected = np.array([*shares.values(), remainder if remainder > _FLOAT_ERROR else 0])
    p_as_few = bdtr(counts, total, expected)  # the binomial distribution function
    p_as_many = bdtr(total - counts, total, 1 - expected)
    return pd.DataFrame(
        {
            "variable": name,
            "value": [*shares, None],
            "expected": expected,
            "actual": counts / max(total, 1),
            "p_value": np.minimum(2 * len(shares) * np.minimum(p_as_few, p_as_many), 1),
        }
    )
