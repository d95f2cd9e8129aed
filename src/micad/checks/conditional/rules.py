"""Sums and products that tie numbers together, such as total = quantity x price."""

import numpy as np

from micad.core.plain import stored

_ROWS = 800
_MOST_TERMS = 12
_MOST_BROKEN = 0.11
_NEAR = 0.08  # of the number's spread: the typical miss of a formula that is worth keeping


@stored
class Rule:
    """A weighted sum of features, or of their logarithms for a product.

    `tolerance` is 0 for a formula that holds only roughly, and so serves as a predictor alone.
    """

    product: bool
    inputs: list[int]
    slopes: np.ndarray
    constant: float
    tolerance: float
    broken_share: float

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the formula's value, or NaN, for `values` shaped (features, records)."""
        total = np.full(values.shape[1], self.constant)
        for feature, slope in zip(self.inputs, self.slopes, strict=True):
            total += slope * (_log(values[feature]) if self.product else values[feature])
        return np.exp(np.minimum(total, 230)) if self.product else total

    def miss(self, values: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """Return by how many tolerances each record misses the formula."""
        predicted = self.predict(values)
        return np.abs(actual - predicted) / (self.tolerance + 1e-6 * np.abs(predicted))

    def text(self, target: str, names: list[str]) -> str:
        """Return the formula in words, such as `total = bill + 1.2 x fee`."""
        terms = sorted(zip(self.slopes, names, strict=True), key=lambda term: term[0] < 0)
        if self.product:
            formula = f"{np.exp(self.constant):.4g}" + "".join(
                f" {'x' if power > 0 else '/'} {name}" + f"^{abs(power):.3g}" * int(abs(power) != 1)
                for power, name in terms
            )
            return f"{target} = {formula.removeprefix('1 x ')}"
        formula = "".join(
            f" {'+' if slope > 0 else '-'} " + f"{abs(slope):.4g} x " * int(abs(slope) != 1) + name
            for slope, name in terms
        )
        if abs(self.constant) > self.tolerance:
            formula += f" {'+' if self.constant > 0 else '-'} {abs(self.constant):.6g}"
        return f"{target} ={formula.removeprefix(' +')}"


def find_rule(values: np.ndarray, target: int, inputs: list[int], decimals: int) -> Rule | None:
    """Return the formula that comes closest to the feature `target`, if one comes close."""
    actual = values[target]
    known = np.flatnonzero(~np.isnan(actual))
    if len(known) < 25 or not inputs:
        return None
    distinct, counts = np.unique(actual[known], return_counts=True)
    # A value that most records share would make a rule of a constant.
    varied = known[actual[known] != distinct[counts.argmax()]]
    rows = np.union1d(varied[:_ROWS], known[: min(len(varied), _ROWS) // 3])
    if len(varied) < 25 or len(distinct) < 5:
        return None
    spread = np.median(np.abs(actual[varied] - distinct[counts.argmax()]))
    spread = min(spread, np.mean(np.abs(actual[varied] - np.median(actual[varied]))))
    best, closest = None, _NEAR * spread
    for product in (False, True):
        rule = _fit(values[:, rows], target, inputs, product)
        misses = np.abs(actual - rule.predict(values))[varied] if rule else np.empty(0)
        misses = misses[~np.isnan(misses)]
        if len(misses) >= 20 and (typical := np.quantile(misses, 0.7)) < closest:
            best, closest = rule, typical * 0.5
    if best is None:
        return None
    best.tolerance = max(8 * closest, 0.51 * 10.0**-decimals)
    misses = best.miss(values, actual)
    if best.tolerance < 0.01 * spread or np.nanquantile(misses, 0.7) < 1e-3:
        best = _best_form(best, values[:, : 5 * _ROWS], target, inputs, rows)
        best.broken_share = _broken_share(best, values, target)
    if best.broken_share > _MOST_BROKEN:
        best.tolerance = 0.0
    return best


def _broken_share(rule: Rule, values: np.ndarray, target: int) -> float:
    misses = rule.miss(values, values[target])
    return float(((misses > 1).sum() + 0.5) / ((~np.isnan(misses)).sum() + 1))


def _best_form(
    rule: Rule, values: np.ndarray, target: int, inputs: list[int], rows: np.ndarray
) -> Rule:
    """Look for a form that covers the exceptions too, and then for one with fewer inputs."""

    def no_worse(offered: list[int], chosen: np.ndarray) -> Rule | None:
        other = _fit(values[:, chosen], target, offered, rule.product)
        if other:
            other.tolerance = rule.tolerance
        before = _broken_share(rule, values, target)
        return other if other and _broken_share(other, values, target) <= before + 1e-3 else None

    misses = rule.miss(values, values[target])
    broken = np.flatnonzero(misses > 1)[: _ROWS // 2]
    rows = rows[rows < values.shape[1]]
    if len(broken) >= 20:
        balanced = np.union1d(broken, np.flatnonzero(misses <= 1)[: len(broken)])
        if wider := no_worse(inputs, balanced):
            rule, rows = wider, balanced
    for feature in list(rule.inputs):
        rule = no_worse([each for each in rule.inputs if each != feature], rows) or rule
    return rule


def _fit(values: np.ndarray, target: int, inputs: list[int], product: bool) -> Rule | None:
    """Fit on all inputs, then drop those that add less than the error, and fit again."""
    table = _log(values[[target, *inputs]]) if product else values[[target, *inputs]]
    usable = np.flatnonzero(np.isnan(table[1:]).mean(axis=1) < 0.3)[: table.shape[1] // 6]
    for _ in range(3):
        complete = table[np.append(0, usable + 1)]
        complete = complete[:, ~np.isnan(complete).any(axis=0)]
        if not len(usable) or complete.shape[1] < max(20, 4 * len(usable)):
            return None
        slopes, constant, sizes, error = _least_deviations(complete[1:], complete[0])
        needed = np.abs(slopes) * sizes > max(error, 1e-5 * np.abs(slopes * sizes).max())
        if error > 2 * _NEAR * np.abs(complete[0] - np.median(complete[0])).mean():
            return None
        if needed.all():
            break
        usable, slopes = usable[needed], slopes[needed]
    if not 0 < len(usable) <= _MOST_TERMS:
        return None
    rule = Rule(product, [inputs[place] for place in usable], slopes, constant, 0.0, 1.0)
    return _rounded(rule, table[usable + 1], table[0])


def _least_deviations(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, float]:
    """Slopes, constant, the inputs' sizes and the typical error, by reweighted least squares."""
    table = np.vstack([x, y])
    middles = np.median(table, axis=1, keepdims=True)
    apart = np.abs(table - middles)
    sizes = np.minimum(apart, np.quantile(apart, 0.98, axis=1, keepdims=True)).mean(axis=1)
    sizes = np.where(sizes > 0, sizes, apart.max(axis=1) + 1e-100)
    table = (table - middles) / sizes[:, None]
    # Each record is scaled to one length, so that a gross error has no more say than another.
    lengths = np.sqrt(1 + (table**2).sum(axis=0))
    design, wanted = np.vstack([table[:-1], np.ones(len(y))]) / lengths, table[-1] / lengths
    weights = np.ones(len(y))
    for round_ in range(14):
        weighted = design * weights
        gram = weighted @ design.T
        solution = np.linalg.solve(
            gram + 1e-11 * np.trace(gram) * np.eye(len(gram)), weighted @ wanted
        )
        errors = np.abs(wanted - solution @ design)
        typical = np.partition(errors, len(y) // 2)[len(y) // 2] + 1e-12
        weights = 1 / (1 + (errors / (2 * typical)) ** 2)
        if typical < 1e-9 or (round_ >= 4 and typical > 0.05):
            break
    slopes = solution[:-1] * sizes[-1] / sizes[:-1]
    residuals = y - slopes @ x
    constant = float(np.median(residuals))
    return slopes, constant, sizes[:-1], float(np.median(np.abs(residuals - constant)))


def _rounded(rule: Rule, x: np.ndarray, y: np.ndarray) -> Rule:
    """Give the slopes as few digits as fit no worse."""
    error = np.nanmedian(np.abs(y - rule.slopes @ x - rule.constant))
    for digits in (1, 2, 3, 4):
        slopes = np.array([float(f"{slope:.{digits}g}") for slope in rule.slopes])
        residuals = y - slopes @ x
        constant = float(np.nanmedian(residuals))
        if np.nanmedian(np.abs(residuals - constant)) <= 1.1 * error + 1e-12:
            return Rule(rule.product, rule.inputs, slopes, constant, 0.0, 1.0)
    return rule


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan))
