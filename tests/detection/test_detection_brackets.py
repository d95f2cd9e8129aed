"""The order of brackets such as `6-7` and `10+` reaches the models."""

import numpy as np
import pandas as pd

from micad.checks.conditional.features import build_view, fit_features
from micad.core.encoding import encode, fit_variables
from micad.reading.codes import scale_steps


def test_brackets_have_places_on_their_scale_and_codes_do_not():
    steps = scale_steps(["10+", "1", "<1", "6-7", "unknown", "2"])
    np.testing.assert_array_equal(steps, [4, 1, 0, 3, np.nan, 2])
    assert scale_steps(["100", "200", "300"]) is None


def test_a_linear_term_rises_with_the_scale():
    table = pd.DataFrame({"age": ["0", "1", "2", "6-7", "10+"] * 20})
    variables = fit_variables(table)
    raw = encode(variables, table)
    term = build_view(fit_features(variables, raw), raw).terms[0, :5]
    assert (np.diff(term) > 0).all()
