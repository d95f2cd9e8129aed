"""The interface that calibrated and classic MICAD share."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from micad.core.encoding import Variable
from micad.core.space import weighted_sum

NO_VARIABLE = -1  # in place of a variable's index, where there is none
Tie = Literal["sum", "product"]  # the kinds of exact rule


@dataclass
class Judgement:
    """An engine's scores for some records.

    Attributes:
        evidence: The evidence against each value, shaped (variables, records), before error
            localisation and weights.
        contributions: Each value's part of `micad_score`, in the same shape.
        rarity: How rare each record is as a whole.
        rival: For each record, the index of a variable that could be the wrong one just as well
            as the one that contributes most; or NOBODY.
    """

    evidence: np.ndarray
    contributions: np.ndarray
    rarity: np.ndarray
    rival: np.ndarray

    def take(self, records: np.ndarray) -> "Judgement":
        """Return a copy with only the records at these positions."""
        return Judgement(
            self.evidence.take(records, axis=1),
            self.contributions.take(records, axis=1),
            self.rarity.take(records),
            self.rival.take(records),
        )

    def micad_scores(self) -> np.ndarray:
        """Return each record's `micad_score`, which is the sum of its contributions."""
        return weighted_sum(np.ones(len(self.contributions)), self.contributions)


@dataclass
class Expected:
    """What one variable was expected to be in some records, encoded as its values are.

    Attributes:
        value: The expected value of each record; NaN for a blank.
        low: The low end of the expected range; NaN if there is no range.
        high: Its high end.
        aspect: What the expectation is about: `value`, or for example a date's `weekday`.
        unsure: True where even the likeliest level is unlikely.
        context: For each record, the indices of the variables that moved the expectation.
    """

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    aspect: np.ndarray
    unsure: np.ndarray
    context: list[list[int]]


class Breach(NamedTuple):
    """An exact rule that one record breaks.

    Attributes:
        is_identity: True for a plain sum or product of two columns or more. A rule with a rate or
            a constant has ordinary exceptions, such as an invoice with two rates of tax.
        is_strict: True if hardly any of the reference breaks the rule, which is on numbers alone.
        total, formula: The rule's two sides, as text, solved for the total of an identity.
        value, due: What each comes to in the record.
    """

    is_identity: bool
    is_strict: bool
    is_product: bool
    total: str
    formula: str
    value: float
    due: float


class Engine(Protocol):
    """A fitted MICAD.

    `raw` is always a matrix from `encoding.encode`, shaped (variables, records), and `variable` is
    an index into `variables`.

    Attributes:
        variables: The modelled columns.
        weights: The weight of each in the score.
    """

    variables: list[Variable]
    weights: np.ndarray

    def judge(self, raw: np.ndarray, *, own: bool, localised: bool = True) -> Judgement:
        """Return the evidence, the contributions and the rarity of some records.

        Args:
            raw: The records.
            own: True if the records may be the reference's own. Each is then judged out of fold,
                by models that did not learn from it.
            localised: Move the contributions that one wrong value causes to that value, which is
                costly. Otherwise each value keeps the contribution of its own evidence.
        """

    def expect(self, raw: np.ndarray, variable: int, *, own: bool, context: bool) -> Expected:
        """Return what the other values of each record lead one to expect of one variable.

        Args:
            raw: The records.
            variable: The variable to predict.
            own: True if the records may be the reference's own, as for `judge`.
            context: True if the expectation is for a reason. It then names the variables that
                moved it, and avoids a suspect actual value. Pass False to measure predictions.
        """

    def threshold(self, reference: Judgement, scores: np.ndarray, rate: float) -> float:
        """Return the score above which at most the share `rate` of sound records lies.

        `reference` and `scores` are the judgement and the scores of the same reference records.
        """

    def rare_in(self, record: np.ndarray) -> list[int]:
        """Return the indices of the variables that make one encoded record rare as a whole."""

    def rules(self) -> list[dict[str, Any]]:
        """Return the exact rules found, each with its `text` and the share in which it `holds`."""

    def exact_ties(self, variable: int) -> set[Tie]:
        """Return the kinds of exact rule that tie the variable to two or more others."""

    def broken_rules(self, raw: np.ndarray, variable: int | None = None) -> dict[str, np.ndarray]:
        """Return which records break each rule, by its text; with `variable`, only its rules."""

    def breaches(self, raw: np.ndarray, variables: np.ndarray) -> list[Breach | None]:
        """Return a rule on one of `variables` that each record breaks, an identity if it can."""

    def reweighed(self, weights: np.ndarray, reference: np.ndarray) -> "Engine":
        """Return a copy with other weights. `reference` is the encoded reference."""


class Plan(Protocol):
    """A fit that is cut into one piece of work for each variable, so that it can be spread out."""

    def fit_variable(self, variable: int) -> Any:
        """Return the fitted models of the variable with this index, as plain data."""

    def assemble(self, parts: list[Any], weights: np.ndarray) -> Engine:
        """Return the engine, from the result of `fit_variable` and the weight of each variable."""
