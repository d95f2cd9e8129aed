"""Classic MICAD: quartiles, a weight for each wrong prediction, and judging out of bag."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from micad import Detector
from micad.core.encoding import Variable
from micad.detectors.classic import Classes

SIZES = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
WEIGHTS = {**dict.fromkeys(SIZES, 10), "species": 20}
ODD = [
    (7.7, 2.2, 1.2, 2.4, "setosa"),
    (4.4, 4.1, 6.6, 0.2, "virginica"),
    (7.5, 4.2, 1.1, 0.1, "versicolor"),
    (4.5, 2.1, 6.5, 2.4, "setosa"),
]


def iris():
    """Return the iris table, with the species by name."""
    data = load_iris()
    return pd.DataFrame(data.data, columns=SIZES).assign(species=data.target_names[data.target])


def test_the_iris_example_puts_four_odd_rows_above_the_clean_ones():
    clean = iris()
    table = pd.concat([clean, pd.DataFrame(ODD, columns=clean.columns)], ignore_index=True)
    result = Detector(method="classic", weights=WEIGHTS).fit(clean).score(table)
    scores = result.rows["micad_score"]
    assert (scores[:150] < scores[150:].min()).mean() >= 0.95
    assert result.rows["score"].equals(scores)


def test_the_score_is_the_sum_of_the_weights_of_the_wrong_predictions():
    result = Detector(method="classic", weights=WEIGHTS).fit(iris()[::2]).explain(iris()[1::2])
    cells = result.cells
    species = cells[cells["variable"] == "species"]
    assert (species["contribution"] == 20 * (species["value"] != species["expected"])).all()
    sizes = cells[cells["variable"] != "species"]
    inside = sizes["value"].astype(float).between(sizes["low"], sizes["high"])
    assert (sizes["contribution"][inside] == 0).all()
    assert (sizes["contribution"][~inside] == 10).mean() > 0.9
    assert set(cells["contribution"]) == {0, 10, 20}
    assert list(cells.groupby("row")["contribution"].sum()) == list(result.rows["micad_score"])


def test_numbers_become_quartiles():
    values = np.arange(1.0, 9)
    variable = Variable.fit("x", pd.Series(values))
    assert list(Classes.fit(variable, values).classify(values)) == [1, 1, 2, 2, 3, 3, 4, 4]
    tied = np.array([0.0] * 8 + [5, 900])
    below, zero, five = Classes.fit(variable, tied).classify(np.array([-1.0, 0, 5]))
    assert below < zero < five


def test_the_reference_is_judged_out_of_bag():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 8)))
    detector = Detector(method="classic")
    out_of_bag = detector.fit_score(noise).rows
    in_bag = detector.score(noise).rows
    assert out_of_bag["score"].mean() > 5
    assert in_bag["score"].mean() < 1


def test_a_label_can_choose_the_clean_records_to_fit_on():
    table = pd.concat(
        [
            iris().assign(odd="no"),
            pd.DataFrame(ODD * 5, columns=[*SIZES, "species"]).assign(odd="yes"),
        ]
    )
    detector = Detector(
        method="classic", weights=WEIGHTS, label="odd", settings={"clean_only": True}
    )
    scores = detector.fit_score(table).rows["score"]
    assert detector.model_.recipe.records == 150
    assert "odd" not in detector.model_.recipe.variables
    assert (scores[:150] < scores[150:].min()).mean() >= 0.95
