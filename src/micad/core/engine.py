"""What the two kinds of MICAD have in common."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from micad.core.encoding import Variable
from micad.core.space import mix

NOBODY = -1


@dataclass
class Judgement:
    """The verdict on some records, which lie on the last axis of every array."""

    evidence: np.ndarray  # (variables, records), before blame and weights
    contributions: np.ndarray  # (variables, records); their sum is `micad_score`
    rarity: np.ndarray
    rival: np.ndarray  # a variable that could as well be the wrong one as the top one; or NOBODY

    def take(self, records: np.ndarray) -> "Judgement":
        return Judgement(*(part.take(records, axis=-1) for part in vars(self).values()))

    def micad_scores(self) -> np.ndarray:
        return mix(np.ones(len(self.contributions)), self.contributions)


@dataclass
class Expected:
    """What one variable was expected to be, encoded as its values are. NaN is a blank or no range.

    `aspect` says what is odd about a date, and `context` which variables moved the expectation.
    """

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    aspect: np.ndarray
    unsure: np.ndarray  # where even the likeliest level is unlikely
    context: list[list[int]]


class Engine(Protocol):
    """A fitted MICAD. Records are matrices from `encoding.encode`."""

    variables: list[Variable]
    weights: np.ndarray

    def judge(self, raw: np.ndarray, *, own: bool, localised: bool = True) -> Judgement:
        """Judge records; `own` says that they may be among those that were learnt from.

        Unless errors are `localised`, which is costly, each value keeps its own contribution.
        """

    def expect(self, raw: np.ndarray, variable: int, *, own: bool, context: bool) -> Expected:
        """Return what the other values of each record lead one to expect of one variable."""

    def threshold(self, reference: Judgement, scores: np.ndarray, rate: float) -> float:
        """Return the score above which at most `rate` of sound records lie."""

    def rare_in(self, record: np.ndarray) -> list[int]:
        """Return the variables in which one record is rare as a whole."""

    def rules(self) -> list[dict[str, Any]]:
        """Return the exact rules found, each with its `text` and the share in which it `holds`."""

    def is_in_product(self, variable: int) -> bool:
        """Whether an exact rule has it as the product of other numbers, or as a factor."""

    def broken_rules(self, raw: np.ndarray, variable: int | None = None) -> dict[str, np.ndarray]:
        """Return which records break each rule, by its text; with `variable`, only its rules."""

    def reweighed(self, weights: np.ndarray, reference: np.ndarray) -> "Engine":
        """Return a copy with other weights."""


class Plan(Protocol):
    """A fit that is cut into one piece of work a variable."""

    def fit_variable(self, variable: int) -> Any:
        """Return the models of one variable, as plain data."""

    def assemble(self, parts: list[Any], weights: np.ndarray) -> Engine:
        """Return the engine made of each variable's models."""
