"""Arithmetic constraints: sums and products, such as total = quantity x price x (1 - discount)."""

from collections.abc import Sequence

import numpy as np

from micad.checks.conditional.parameters import P
from micad.core.plain import stored

_RATES = (0, -1, 1, -0.01, 0.01)  # a factor is x for 0, and else 1 + rate x


@stored
class Constraint:
    """target = constant + slopes @ inputs. For a product, the same of their factors' logarithms.

    The result is then multiplied by one of `multiples`, of which most constraints have just 1.
    """

    product: bool
    inputs: list[int]
    rates: np.ndarray  # the target's, then the inputs'
    slopes: np.ndarray
    constant: float
    tolerance: float = 0.0
    violated: float = 1.0  # the share of the reference
    multiples: Sequence[float] = (1.0,)
    trifle: float = 0.0  # a target this small counts as 0, where that is a multiple
    silent_below: float = 0.0  # a formula that gives less, as from a tax of 0, cannot be broken

    @property
    def exact(self) -> bool:
        """False for a formula that holds only roughly, and so serves as a predictor alone."""
        return self.violated <= P.max_violations

    @property
    def has_rates(self) -> bool:
        return len(self.multiples) > 1 or self.silent_below > 0

    @property
    def tolerances(self) -> np.ndarray:
        """By multiple. One above 1 enlarges the rounding of the inputs."""
        return self.tolerance * np.maximum(np.abs(self.multiples), 1)

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the formula's usual value, or NaN, for `values` shaped (features, records)."""
        return self.predictions(values)[0]

    def predictions(self, values: np.ndarray) -> np.ndarray:
        """Return the value under each multiple, shaped (multiples, records)."""
        total = np.full(values.shape[1], self.constant)
        for feature, slope, rate in zip(self.inputs, self.slopes, self.rates[1:], strict=True):
            total += slope * (_log(values[feature], rate) if self.product else values[feature])
        if self.product:
            factor = np.exp(np.minimum(total, 230))
            total = (factor - 1) / self.rates[0] if self.rates[0] else factor
        return np.outer(self.multiples, total)

    def residuals(
        self, values: np.ndarray, actual: np.ndarray, relative: float = 1e-6
    ) -> np.ndarray:
        """Return |actual - formula|, in tolerances, under the multiple that comes nearest."""
        residuals = self._residuals(values, actual, relative).min(axis=0)
        return np.where((residuals > 1) & self.is_silent(values), np.nan, residuals)

    def is_silent(self, values: np.ndarray) -> np.ndarray | bool:
        return self.silent_below > 0 and np.abs(self.predict(values)) < self.silent_below

    def outcomes(self, values: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """Return the place of the first multiple that holds. Two further outcomes stand for too
        little and too much: invoices are often paid in part, and seldom paid over."""
        holds = self._residuals(values, actual, 1e-6) <= 1
        over = np.abs(actual) > np.abs(self.predict(values))
        return np.where(holds.any(axis=0), holds.argmax(axis=0), len(holds) + over)

    def _residuals(self, values: np.ndarray, actual: np.ndarray, relative: float) -> np.ndarray:
        predicted = self.predictions(values)
        slack = self.tolerances + self.trifle * np.equal(self.multiples, 0)
        return np.abs(actual - predicted) / (slack[:, None] + relative * np.abs(predicted))

    def total(self) -> int | None:
        """Return the input of which the target is a part, as in price = total / quantity."""
        added = np.flatnonzero(self.slopes > 0)
        unit = added[np.abs(self.slopes[added] - 1) < 0.2] if len(added) > 1 else added
        return self.inputs[unit[0]] if len(unit) == 1 else None

    def carry(self, total: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return what becomes of the total when the target goes from `old` to `new`."""
        slope = self.slopes[self.inputs.index(self.total() or 0)]
        if self.has_rates:
            return total * np.divide(new, old, out=np.ones(len(old)), where=old * new != 0)
        if not self.product:
            return total + (new - old) / slope
        change = (_log(new, self.rates[0]) - _log(old, self.rates[0])) / slope
        return total * np.exp(np.minimum(change, 230))

    def text(self, target: str, names: list[str]) -> str:
        """Return the formula in words, such as `total = bill + 1.2 x fee`."""
        target, *names = (
            f"(1 {'+' if rate > 0 else '-'} {name}{' / 100' if abs(rate) < 1 else ''})"
            if rate
            else name
            for name, rate in zip([target, *names], self.rates, strict=True)
        )
        terms = sorted(zip(self.slopes, names, strict=True), key=lambda t: (t[0] < 0, "(" in t[1]))
        if self.product:
            formula = f"{np.exp(self.constant):.4g}" + "".join(
                f" {'x' if power > 0 else '/'} {name}" + f"^{abs(power):.3g}" * int(abs(power) != 1)
                for power, name in terms
            )
            return f"{target} = {formula.removeprefix('1 x ')}{self._times()}"
        formula = "".join(
            f" {'+' if slope > 0 else '-'} " + f"{abs(slope):.4g} x " * int(abs(slope) != 1) + name
            for slope, name in terms
        )
        if abs(self.constant) > self.tolerance:
            formula += f" {'+' if self.constant > 0 else '-'} {abs(self.constant):.6g}"
        formula = formula.removeprefix(" +").lstrip()
        bracketed = self.has_rates and len(names) > 1
        return f"{target} = {f'({formula})' if bracketed else formula}{self._times()}"

    def _times(self) -> str:
        *others, last = (f"{each:.5g}" for each in self.multiples)
        return f" x ({', '.join(others)} or {last})" if others else f" x {last}" * (last != "1")


def find_constraint(
    values: np.ndarray, target: int, inputs: list[int], decimals: int, max_residual: float
) -> Constraint | None:
    """Return the formula that comes closest to the feature `target`, if one comes close."""
    actual, most = values[target], P.constraint_records
    known = np.flatnonzero(~np.isnan(actual))
    distinct, counts = np.unique(actual[known], return_counts=True)
    if not inputs or len(distinct) < 3 or len(known) - counts.max() < P.min_records:
        return None
    # A value that most records share would make a formula of a constant.
    mode = distinct[counts.argmax()]
    varied = known[actual[known] != mode]
    rows = np.union1d(varied[:most], known[: min(len(varied), most) // 3])
    own = actual[varied]
    spread = min(np.median(np.abs(own - mode)), np.mean(np.abs(own - np.median(own))))
    best, closest = None, max_residual * spread
    for product in (False, True):  # a product must halve the residual of a sum
        found = _fit(values[:, rows], target, inputs, product)
        residuals = np.abs(actual - found.predict(values))[varied] if found else np.empty(0)
        residuals = residuals[~np.isnan(residuals)]
        if len(residuals) >= P.min_records and (typical := np.quantile(residuals, 0.7)) < closest:
            best, closest = found, typical / 2
    if best is None:
        return None
    best.tolerance = max(8 * closest, rounding(decimals))
    if min(best.tolerance / spread, 2 * closest / best.tolerance) < 0.01:
        best = _best_form(best, values[:, : 5 * most], target, inputs, rows)
        best.violated = share_violated(best, values, target)
    return best


def rounding(decimals: int) -> float:
    return 0.51 * 10.0**-decimals


def share_violated(constraint: Constraint, values: np.ndarray, target: int) -> float:
    residuals = constraint.residuals(values, values[target])
    return float(((residuals > 1).sum() + 0.5) / ((~np.isnan(residuals)).sum() + 1))


def _best_form(
    best: Constraint, values: np.ndarray, target: int, inputs: list[int], rows: np.ndarray
) -> Constraint:
    """Look for a form that covers the violations too, and then for one with fewer inputs."""

    def no_worse(offered: list[int], chosen: np.ndarray) -> Constraint | None:
        if not (other := _fit(values[:, chosen], target, offered, best.product)):
            return None
        other.tolerance = best.tolerance
        worse = share_violated(other, values, target) - share_violated(best, values, target)
        return other if worse <= 1e-3 else None

    residuals, rows = best.residuals(values, values[target]), rows[rows < values.shape[1]]
    broken = np.flatnonzero(residuals > 1)[: P.constraint_records // 2]
    if len(broken) >= P.min_records:
        balanced = np.union1d(broken, np.flatnonzero(residuals <= 1)[: len(broken)])
        if wider := no_worse(inputs, balanced):
            best, rows = wider, balanced
    for feature in list(best.inputs):
        best = no_worse([each for each in best.inputs if each != feature], rows) or best
    return best


def _fit(values: np.ndarray, target: int, inputs: list[int], product: bool) -> Constraint | None:
    """Fit a sum, or a product in which some factors may be rates."""
    rates = np.zeros(len(values))
    if not product:
        return _fit_linear(values, target, inputs, None)[0]
    # A number that is often 0 can be a factor only as a rate: a share, or else a percentage.
    for place in (target, *inputs):
        if np.mean(values[place] == 0) > P.stray:
            rates[place] = -1 if np.mean(values[place] > 1) < P.stray else -0.01
    best, error = _fit_linear(values, target, inputs, rates)
    for place in [*best.inputs, target] if best and (np.abs(best.slopes) != 1).any() else []:
        for rate in (each for each in _RATES if each != rates[place]):
            assert best
            other = np.where(np.arange(len(rates)) == place, rate, rates)
            found, less = _fit_linear(values, target, best.inputs, other)
            if less < error / 2:
                best, error, rates = found, less, other
    return best


def _fit_linear(
    values: np.ndarray, target: int, inputs: list[int], rates: np.ndarray | None
) -> tuple[Constraint | None, float]:
    """Fit on all inputs, drop those that add less than the error, and fit again. Also return the
    median residual over the target's mean deviation."""
    places = np.array([target, *inputs])
    table = values[places] if rates is None else _log(values[places], rates[places, None])
    usable = 1 + np.flatnonzero(np.isnan(table[1:]).mean(axis=1) < 0.3)[: table.shape[1] // 6]
    for _ in range(3):
        complete = table[np.append(0, usable)]
        complete = complete[:, ~np.isnan(complete).any(axis=0)]
        if not len(usable) or complete.shape[1] < max(P.min_records, 4 * len(usable)):
            return None, np.inf
        slopes, sizes = _robust_slopes(complete[1:], complete[0])
        error = _centre_and_error(complete[0] - slopes @ complete[1:])[1]
        spread = np.abs(complete[0] - np.median(complete[0])).mean()
        if error >= 2 * P.max_residual * spread:
            return None, np.inf
        needed = np.abs(slopes) * sizes > max(error, 1e-5 * spread)
        if needed.all():
            break
        usable, slopes = usable[needed], slopes[needed]
    if not 0 < len(usable) <= P.max_terms:
        return None, np.inf
    x, y = table[usable], table[0]
    error = _centre_and_error(y - slopes @ x)[1]
    for digits in (1, 2, 3, 4, 17):  # as few as fit no worse
        rounded = np.array([float(f"{slope:.{digits}g}") for slope in slopes])
        constant, rounded_error = _centre_and_error(y - rounded @ x)
        if rounded_error <= 1.1 * error + 1e-12:
            break
    kept = places[np.append(0, usable)]
    own = np.zeros(len(kept)) if rates is None else rates[kept]
    return Constraint(rates is not None, kept[1:].tolist(), own, rounded, constant), error / spread


def _robust_slopes(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes, by least squares with Cauchy weights; and the inputs' mean deviations."""
    table = np.vstack([x, y])
    table -= np.median(table, axis=1, keepdims=True)
    apart = np.abs(table)
    sizes = np.minimum(apart, np.quantile(apart, 0.98, axis=1, keepdims=True)).mean(axis=1)
    sizes = np.where(sizes > 0, sizes, apart.max(axis=1) + 1e-100)
    table /= sizes[:, None]
    # Each record is scaled to one length, so that a gross error has no more say than another.
    lengths = np.sqrt(1 + (table**2).sum(axis=0))
    design, wanted = np.vstack([table[:-1], np.ones(len(y))]) / lengths, table[-1] / lengths
    weights = np.ones(len(y))
    for round_ in range(14):
        weighted = design * weights
        gram = weighted @ design.T
        gram += 1e-11 * np.trace(gram) * np.eye(len(gram))
        solution = np.linalg.solve(gram, weighted @ wanted)
        errors = np.abs(wanted - solution @ design)
        typical = np.partition(errors, len(y) // 2)[len(y) // 2] + 1e-12
        weights = 1 / (1 + (errors / (2 * typical)) ** 2)
        if typical < 1e-9 or (round_ >= 4 and typical > 0.05):  # exact, or hopeless
            break
    return solution[:-1] * sizes[-1] / sizes[:-1], sizes[:-1]


def _centre_and_error(residuals: np.ndarray) -> tuple[float, float]:
    centre = float(np.nanmedian(residuals))
    return centre, float(np.nanmedian(np.abs(residuals - centre)))


def _log(values: np.ndarray, rate: np.ndarray) -> np.ndarray:
    factors = np.where(rate == 0, values, 1 + rate * values)
    return np.log(np.where(factors > 0, factors, np.nan))
