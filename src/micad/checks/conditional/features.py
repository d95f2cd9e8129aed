"""What the models see of a record.

A number or a category is one feature. A date gives several: its weekday, its hour, its distance
from another date, and the time itself, which is a predictor only, since time moves on.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from micad.checks.conditional.aspects import Aspect, choose_aspects
from micad.checks.conditional.discretizer import RANKS, Discretizer
from micad.checks.conditional.parameters import P
from micad.core.encoding import Variable
from micad.core.plain import stored
from micad.reading.codes import scale_steps

# A category's codes are a blank, a level that the reference lacks, and then its levels.
BLANK = 0
NEW = 1
FIRST_LEVEL = 2


@stored
class Feature:
    """One aspect of a variable, and how it is turned into codes.

    Attributes:
        aspect: Which variable it comes from, and what is taken of it.
        number: The discretizer of a numeric feature; None for a category or a weekday.
        levels: The number of a category's levels; 0 for a number.
        indicators: The codes that have an indicator term in the linear models.
        steps: For brackets such as `6-7`, each code's standardised place on their scale.
    """

    aspect: Aspect
    number: Discretizer | None
    levels: int
    indicators: list[int]
    steps: np.ndarray | None = None

    @classmethod
    def fit(cls, aspect: Aspect, variable: Variable, raw: np.ndarray) -> "Feature":
        """Return the feature for one aspect of `variable`, fitted on the reference `raw`."""
        values = aspect.values(raw)
        if variable.kind == "category" or aspect.kind == "weekday":
            levels = 7 if aspect.kind == "weekday" else len(variable.keys)
            steps = _standard_steps(variable)
            if levels > P.max_indicator_levels:
                return cls(aspect, None, levels, [], steps)
            indicators = list(range(FIRST_LEVEL, FIRST_LEVEL + levels))
            feature = cls(aspect, None, levels, indicators, steps)
        else:
            number = Discretizer.fit(values)
            mass_codes = list(range(1, number.first_bin))
            feature = cls(aspect, number, 0, mass_codes)
        if np.isnan(values).any():
            feature.indicators.append(BLANK)
        return feature

    @property
    def variable(self) -> int:
        """The index of the variable that this feature comes from."""
        return self.aspect.variable

    @property
    def has_z(self) -> bool:
        """True if its first linear term is a z: that of a number, or of a step on a scale."""
        return self.number is not None or self.steps is not None

    @property
    def is_large_category(self) -> bool:
        """True for a category with so many levels that it gets random effects, not indicators."""
        return self.number is None and self.levels > P.max_indicator_levels

    @property
    def judged_number(self) -> Discretizer | None:
        """The discretizer if the feature is judged as a number, which the time itself is not."""
        return None if self.aspect.kind == "time" else self.number


@dataclass
class FeatureView:
    """Records as features, in each of the forms that the models take.

    Attributes:
        values: In the features' own units, shaped (features, records).
        codes: The code of each value, in the same shape.
        ranks: The rank of each value, in the same shape.
        terms: For the linear models, shaped (terms, records): each number's z, which is NaN for
            a blank, and the indicators.
    """

    values: np.ndarray
    codes: np.ndarray
    ranks: np.ndarray
    terms: np.ndarray

    def __len__(self) -> int:
        """Return the number of records."""
        return self.values.shape[1]

    def take(self, rows: np.ndarray) -> "FeatureView":
        """Return a copy with only the records at these positions."""
        return FeatureView(
            self.values.take(rows, axis=1),
            self.codes.take(rows, axis=1),
            self.ranks.take(rows, axis=1),
            self.terms.take(rows, axis=1),
        )


def fit_features(variables: list[Variable], raw: np.ndarray) -> list[Feature]:
    """Return the features of a reference, in the order of their variables."""
    return [
        Feature.fit(aspect, variables[aspect.variable], raw)
        for aspect in choose_aspects(variables, raw)
    ]


def _standard_steps(variable: Variable) -> np.ndarray | None:
    """Return the z of each code on the variable's scale, or None. A code that is no step has 0."""
    steps = scale_steps(variable.keys)
    if steps is None or not np.nanstd(steps):
        return None
    z = np.nan_to_num((steps - np.nanmean(steps)) / np.nanstd(steps))
    return np.append(np.zeros(FIRST_LEVEL), z)


def feature_of_terms(features: list[Feature]) -> np.ndarray:
    """Return the index of each linear term's feature. A number's z precedes its indicators."""
    term_counts = [len(feature.indicators) + int(feature.has_z) for feature in features]
    return np.repeat(np.arange(len(features)), term_counts)


def level_codes(levels: np.ndarray) -> np.ndarray:
    """Return the codes of a category's encoded values, in which -1 is an unseen level."""
    return np.where(np.isnan(levels), BLANK, levels + FIRST_LEVEL)


def build_view(
    features: list[Feature], raw: np.ndarray, only: Collection[int] | None = None
) -> FeatureView:
    """Return encoded records as features.

    Args:
        features: The fitted features.
        raw: The records, shaped (variables, records).
        only: The indices of the features that are needed. The others are left at 0.
    """
    records = raw.shape[1]
    feature_of_term = feature_of_terms(features)
    view = FeatureView(
        values=np.zeros((len(features), records)),
        codes=np.zeros((len(features), records), np.int32),
        ranks=np.zeros((len(features), records), np.uint8),
        terms=np.zeros((len(feature_of_term), records), np.float32),
    )
    needed = range(len(features)) if only is None else only
    for index in needed:
        feature = features[index]
        values = feature.aspect.values(raw)
        term = int(np.searchsorted(feature_of_term, index))
        if feature.number:
            z = feature.number.scale.to_z(values)
            codes = feature.number.codes(values, z)
            view.ranks[index] = feature.number.rank_of_code[codes]
            view.terms[term] = np.clip(z, *feature.number.predictor_limits)
            term += 1
        else:
            codes = level_codes(values)
            if feature.steps is not None:
                view.terms[term] = feature.steps[codes.astype(int)]
                term += 1
            # New levels share the last rank with the rarest ones.
            view.ranks[index] = np.where(codes == NEW, RANKS - 1, np.minimum(codes, RANKS - 1))
        view.values[index] = values
        view.codes[index] = codes
        for code in feature.indicators:
            view.terms[term] = codes == code
            term += 1
    return view
