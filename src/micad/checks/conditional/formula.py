"""An arithmetic formula for one number, such as total = quantity x price x (1 - discount).

A formula that nearly all records keep is exact, and is shown to users as a rule. A rougher one
serves as a predictor. `constraints.py`, `rates.py` and `sums.py` find formulas.
"""

from collections.abc import Sequence

import numpy as np

from micad.checks.conditional.parameters import P
from micad.checks.conditional.working_scale import MAX_EXPONENT
from micad.core.plain import stored

VIOLATION_OUTCOMES = 2  # too little and too much, which follow the outcomes of the rates

_FLOAT_ERROR = 1e-6  # the relative error that is always allowed, beside the tolerance
_ROUNDED_FACTOR = 5e-4  # a constant factor this near to 1 is written as 1
_UNIT_SLOPE_MARGIN = 0.2  # a slope this near to 1 can be that of a total in a rough formula


@stored
class Formula:
    """target = rate x (constant + slopes @ inputs), or the same for a product's logarithms.

    The methods take `values` shaped (features, records), and `actual` with the target's values.

    Attributes:
        is_product: True if the slopes are the powers of factors, and `constant` is a logarithm.
        inputs: The indices of the features on the right-hand side.
        slopes: One for each input.
        constant: The term without an input.
        input_adjustments: How each input x enters a product: as x itself for 0, and else as
            1 + adjustment x. A discount in percent has -0.01. All are 0 in a sum.
        target_adjustment: The same for the target.
        tolerance: The distance within which the formula holds, in the target's units.
        violated_share: The share of the reference that violates it.
        rates: The factors of which any one may apply, such as rates of tax, the usual one first.
        zero_tolerance: The further distance within which a target counts as 0, if 0 is a rate.
        silent_below: Where the formula gives less than this, it cannot be violated. For example,
            a tax of 0 says nothing of the net amount.
        blank_is_zero: True if a blank input of a sum counts as 0, unless all of them are blank.
    """

    is_product: bool
    inputs: list[int]
    slopes: np.ndarray
    constant: float
    input_adjustments: np.ndarray
    target_adjustment: float = 0.0
    tolerance: float = 0.0
    violated_share: float = 1.0
    rates: Sequence[float] = (1.0,)
    zero_tolerance: float = 0.0
    silent_below: float = 0.0
    blank_is_zero: bool = False

    @property
    def exact(self) -> bool:
        """True if so few records violate the formula that a violation is evidence of an error."""
        return self.violated_share <= P.max_violations

    @property
    def has_rates(self) -> bool:
        """True if several rates may apply, counting a rate of 0 that silences the formula."""
        return len(self.rates) > 1 or self.silent_below > 0

    @property
    def is_identity(self) -> bool:
        """True for a plain sum or product of two inputs or more, with no rate and no constant."""
        has_constant = abs(self.constant) > (_ROUNDED_FACTOR if self.is_product else self.tolerance)
        is_plain = list(self.rates) == [1] and not (has_constant or self.target_adjustment)
        return is_plain and len(self.inputs) > 1 and bool((np.abs(self.slopes) == 1).all())

    @property
    def tolerance_by_rate(self) -> np.ndarray:
        """The tolerance under each rate. A rate above 1 enlarges the rounding of the inputs."""
        return self.tolerance * np.maximum(np.abs(self.rates), 1)

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return each record's target under the usual rate; NaN where an input is unusable."""
        return self.predict_by_rate(values)[0]

    def predict_by_rate(self, values: np.ndarray) -> np.ndarray:
        """Return the target under each rate, shaped (rates, records)."""
        result = np.full(values.shape[1], self.constant)
        terms = zip(self.inputs, self.slopes, self.input_adjustments, strict=True)
        for feature, slope, adjustment in terms:
            term = log_factors(values[feature], adjustment) if self.is_product else values[feature]
            result += slope * (np.nan_to_num(term) if self.blank_is_zero else term)
        if self.blank_is_zero:
            result[np.isnan(values[self.inputs]).all(axis=0)] = np.nan
        if self.is_product:
            result = np.exp(np.minimum(result, MAX_EXPONENT))
            if self.target_adjustment:
                result = (result - 1) / self.target_adjustment
        return np.outer(self.rates, result)

    def residuals(
        self, values: np.ndarray, actual: np.ndarray, relative: float = _FLOAT_ERROR
    ) -> np.ndarray:
        """Return each record's distance from the formula under its nearest rate, in tolerances.

        Above 1 is a violation. NaN means that a value is blank, or that the formula is silent.
        The share `relative` of the formula's value is added to the tolerance.
        """
        residuals = self._residuals_by_rate(values, actual, relative).min(axis=0)
        if self.silent_below > 0:
            residuals[(residuals > 1) & self.is_silent(values)] = np.nan
        return residuals

    def is_silent(self, values: np.ndarray) -> np.ndarray:
        """Return True for each record in which the formula gives too little to be violated."""
        if self.silent_below > 0:
            return np.abs(self.predict(values)) < self.silent_below
        return np.zeros(values.shape[1], dtype=bool)

    def outcomes(self, values: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """Return, for each record, the index of the first rate that holds.

        Where none does, it is len(rates) for too little and len(rates) + 1 for too much. These are
        told apart because invoices are often paid in part, and seldom paid over.
        """
        holds = self._residuals_by_rate(values, actual, _FLOAT_ERROR) <= 1
        is_too_much = np.abs(actual) > np.abs(self.predict(values))
        violation = np.where(is_too_much, len(self.rates) + 1, len(self.rates))
        return np.where(holds.any(axis=0), holds.argmax(axis=0), violation)

    def measure_violations(self, values: np.ndarray, target: int) -> float:
        """Return the smoothed share of records that violate the formula for feature `target`."""
        residuals = self.residuals(values, values[target])
        violations = (residuals > 1).sum()
        testable = (~np.isnan(residuals)).sum()
        return float((violations + P.pseudocount) / (testable + 2 * P.pseudocount))

    def total_input(self) -> int | None:
        """Return the input of which the target is a part, as in price = total / quantity.

        That is the only input with a positive slope, or the only one whose slope is about 1.
        """
        candidates = np.flatnonzero(self.slopes > 0)
        if len(candidates) > 1:
            candidates = candidates[np.abs(self.slopes[candidates] - 1) < _UNIT_SLOPE_MARGIN]
        return self.inputs[candidates[0]] if len(candidates) == 1 else None

    def updated_total(self, total: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return the values that `total_input` must take when the target goes from old to new."""
        if self.has_rates:
            return total * np.divide(new, old, out=np.ones(len(old)), where=old * new != 0)
        total_input = self.total_input()
        assert total_input is not None
        slope = self.slopes[self.inputs.index(total_input)]
        if not self.is_product:
            return total + (new - old) / slope
        change = log_factors(new, self.target_adjustment) - log_factors(old, self.target_adjustment)
        return total * np.exp(np.minimum(change / slope, MAX_EXPONENT))

    def text(self, target: str, names: list[str]) -> str:
        """Return the formula as text, such as `total = bill + 1.2 x fee`."""
        return " = ".join(self.sides(target, names))

    def sides(self, target: str, names: list[str]) -> tuple[str, str]:
        """Return the formula's left and right side as text.

        `target` is the target's name, and `names` has one for each input.
        """
        operands = map(_operand_text, names, self.input_adjustments)
        terms = sorted(zip(self.slopes, operands, strict=True), key=_reading_order)
        right_side = self._product_text(terms) if self.is_product else self._sum_text(terms)
        return _operand_text(target, self.target_adjustment), right_side + self._rates_text()

    def _residuals_by_rate(
        self, values: np.ndarray, actual: np.ndarray, relative: float
    ) -> np.ndarray:
        """Return the distances from the formula in tolerances, shaped (rates, records)."""
        predicted = self.predict_by_rate(values)
        tolerances = self.tolerance_by_rate + self.zero_tolerance * np.equal(self.rates, 0)
        return np.abs(actual - predicted) / (tolerances[:, None] + relative * np.abs(predicted))

    def _product_text(self, terms: list[tuple[float, str]]) -> str:
        """Return a product's right-hand side, from each factor's power and text."""
        text = f"{np.exp(self.constant):.4g}"
        for power, operand in terms:
            operator = "x" if power > 0 else "/"
            exponent = "" if abs(power) == 1 else f"^{abs(power):.3g}"
            text += f" {operator} {operand}{exponent}"
        return text.removeprefix("1 x ")

    def written_sum(self, terms: list[tuple[float, str]], times: str) -> str:
        """Return the sum of the terms and the constant as text, with `times` for a product.

        Args:
            terms: Each term's slope and text.
        """
        text = ""
        for slope, operand in terms:
            sign = "+" if slope > 0 else "-"
            coefficient = "" if abs(slope) == 1 else f"{abs(slope):.4g} {times} "
            text += f" {sign} {coefficient}{operand}"
        if abs(self.constant) > self.tolerance:
            sign = "+" if self.constant > 0 else "-"
            text += f" {sign} {abs(self.constant):.6g}"
        return text.removeprefix(" +").lstrip()

    def _sum_text(self, terms: list[tuple[float, str]]) -> str:
        """Return a sum's right-hand side, from each term's slope and text."""
        text = self.written_sum(terms, "x")
        return f"({text})" if self.has_rates and len(terms) > 1 else text

    def _rates_text(self) -> str:
        """Return the ending that names the rates, such as ` x (0.2, 0.05 or 0)`; none for 1."""
        *others, last = (f"{rate:.5g}" for rate in self.rates)
        if others:
            return f" x ({', '.join(others)} or {last})"
        return "" if last == "1" else f" x {last}"


def rounding_tolerance(decimals: int) -> float:
    """Return a little more than the largest error of rounding to this many decimals."""
    return 0.51 * 10.0**-decimals


def log_factors(values: np.ndarray, adjustment: np.ndarray | float) -> np.ndarray:
    """Return log(x) if `adjustment` is 0, and else log(1 + adjustment x); NaN if undefined."""
    factors = np.where(adjustment == 0, values, 1 + adjustment * values)
    return np.log(np.where(factors > 0, factors, np.nan))


def _operand_text(name: str, adjustment: float) -> str:
    """Return how a number appears in a formula: `price`, or `(1 - discount / 100)`."""
    if not adjustment:
        return name
    sign = "+" if adjustment > 0 else "-"
    percent = " / 100" if abs(adjustment) < 1 else ""
    return f"(1 {sign} {name}{percent})"


def _reading_order(term: tuple[float, str]) -> tuple[bool, bool]:
    """Return a sort key that puts negative slopes last, and bracketed operands after plain ones."""
    slope, operand = term
    return slope < 0, "(" in operand
