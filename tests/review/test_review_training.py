"""Learning on synthetic claims whose fraud is one provider's, and so no wrong value."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from micad import Detector, synthetic
from micad.feedback.delong import RankingComparison, compare_rankings
from micad.feedback.leaks import find_leaks
from micad.feedback.trainer import FeedbackTrainer, balance
from micad.feedback.training import TooFewVerdicts, TrainingSet, with_verdicts
from micad.model.fitting import Fit
from micad.model.recipes import without_variables
from micad.report.learning import LearningOutcome, WeightChange
from micad.schemas.columns import LABEL

NAMES = ["desk", "injury", "treatment", "age", "days", "bill", "medicines", "fee", "total"]


def claims(rows, seed, fault_share=0.0):
    table, faults = synthetic.claims(rows, seed, fault_share)
    desks = np.random.default_rng(seed + 100).integers(16, size=rows)
    return table.assign(desk=[f"D{each}" for each in desks])[NAMES], desks == 3, faults


def learning(model, table, anomalous):
    return TrainingSet(model, table.assign(**{LABEL: anomalous * 1.0}))


def judged(model, table):
    found = model.judge(model.batch(table))
    return found.rows, found.cells


def refit_without(model, names):
    return with_verdicts(Fit(without_variables(model.recipe, names, "broken")).run())


@pytest.fixture(scope="module")
def start():
    table, fraud, _ = claims(1500, 0)
    return Detector(weights={"days": 0}).fit(table).model_, table[:600], fraud[:600]


@pytest.fixture(scope="module")
def lesson(start):
    return learning(*start)


@pytest.fixture(scope="module")
def tonight(lesson):
    table, fraud, faults = claims(3000, 1, 0.02)
    return table, fraud, faults, *judged(lesson.fitted[0], table)


def test_the_variable_with_the_fraud_gets_the_largest_weight(lesson):
    weights = dict(zip(sorted(NAMES), lesson.fitted[0].fitted.engine.weights, strict=True))
    assert lesson.fitted[0].recipe.settings.weights == {"days": 0}
    assert lesson.comparison.won
    assert weights.pop("desk") > max(weights.values())
    assert weights["days"] == 0


def test_new_frauds_are_flagged_and_sound_records_stay_under_the_ceiling(tonight):
    table, fraud, faults, rows, _ = tonight
    sound = ~fraud & ~table.index.isin(faults.index)
    assert rows["score"][fraud].min() > rows["score"][sound].quantile(0.99)
    assert rows["flagged"][fraud].mean() > 0.9
    assert rows["flagged"][sound].mean() <= 0.01
    assert np.allclose(
        rows["score"], rows[["micad_score", "rarity", "learnt", "other"]].sum(axis=1)
    )


def test_gross_wrong_values_are_still_flagged(tonight):
    _, _, faults, rows, _ = tonight
    assert rows["flagged"][faults.index[faults.isin(["bill", "total", "age"])]].all()


def test_reason_and_cells_name_what_was_learnt(tonight):
    table, fraud, faults, rows, cells = tonight
    found = rows[fraud & rows["flagged"] & ~table.index.isin(faults.index)]
    assert found["reason"].str.contains("confirmed as anomalies, in desk = D3").mean() > 0.95
    assert (found["top_variable"] == "desk").mean() > 0.95
    flagged, by_record = rows[rows["flagged"]], cells.groupby("row")
    assert by_record["variable"].first().tolist() == flagged["top_variable"].tolist()
    assert np.allclose(by_record["contribution"].sum(), flagged["micad_score"])


def test_a_record_gets_the_same_result_in_any_batch(lesson, tonight):
    table, fraud, _, rows, _ = tonight
    for place in (np.argmax(fraud), np.argmin(fraud)):
        alone, _ = judged(lesson.fitted[0], table.iloc[[place]])
        assert alone.iloc[0].tolist() == rows.iloc[place].tolist()


def test_a_broken_column_has_no_say_and_the_rest_of_the_lesson_stays(lesson, tonight):
    table, fraud = (each[:1000] for each in tonight[:2])
    spared = refit_without(lesson.fitted[0], ["medicines"])
    rows, _ = judged(spared, table.drop(columns="medicines"))
    assert roc_auc_score(fraud, rows["learnt"]) > 0.97
    blind = refit_without(lesson.fitted[0], ["desk"])
    rows, _ = judged(blind, table)
    assert rows.equals(judged(blind, table.assign(desk="D3"))[0])
    assert rows["flagged"].mean() < 0.04


def test_cleared_alarms_sink_in_a_queue_but_gross_ones_stay_flagged(start):
    model = start[0]
    table, _, faults = claims(1500, 2, 0.2)
    faults = faults[faults.isin(["bill", "total"])]
    seen, unseen = faults[:60], faults[60:]
    lesson = learning(model, table.loc[seen.index], (seen == "total").to_numpy())
    taught = lesson.fitted[0]
    rows, _ = judged(taught, table)
    assert lesson.comparison.won
    assert roc_auc_score(unseen == "total", rows["score"][unseen.index]) > 0.95
    assert rows["flagged"][unseen.index].all()
    assert judged(taught, claims(2000, 3)[0])[0]["flagged"].mean() <= 0.01


def test_a_leak_is_named_and_left_out():
    table, fraud, _ = claims(600, 4)
    table = table[["desk", "age", "days"]].assign(recovered=table["bill"].where(fraud))
    lesson = learning(Detector().fit(table).model_, table, fraud)
    taught = lesson.fitted[0]
    assert lesson.leaks == {"recovered": "it is filled only for anomalies"}
    assert "recovered" not in taught.recipe.variables
    rows, _ = judged(taught, table.assign(recovered=np.nan))
    assert roc_auc_score(fraud, rows["score"]) > 0.97


def test_a_copy_of_the_verdict_leaks_and_a_strong_predictor_does_not():
    fraud = np.arange(200) < 30
    table = pd.DataFrame(
        {
            "outcome": np.where(fraud, "fraud", "paid"),
            "paid": np.where(fraud, np.nan, np.arange(200.0)),
            "amount": np.arange(200.0),
            "desk": np.where(fraud, "a", np.resize(["b", "c"], 200)),
        }
    )
    assert set(find_leaks(table, fraud)) == {"outcome", "paid"}


@pytest.mark.parametrize("anomalies", [0, 9])
def test_too_few_verdicts_say_what_is_needed(start, anomalies):
    model, table, _ = start
    with pytest.raises(TooFewVerdicts, match=f"at least 10 .* {anomalies} with 'anomaly'"):
        learning(model, table, np.arange(len(table)) < anomalies)


def test_identical_records_share_a_fold_and_count_as_one_witness(start):
    model, table, _ = start
    anomalous = np.tile(np.arange(40) < 15, 20)
    trainer = FeedbackTrainer(model, pd.concat([table[:40]] * 20).assign(**{LABEL: anomalous}))
    for train, test in trainer.folds(trainer.reviewed, 5):
        assert not set(train % 40) & set(test % 40)
    before, after = np.random.default_rng(0).random((2, 40)) + np.outer([0, 0.1], anomalous[:40])
    once = compare_rankings(anomalous[:40], np.arange(40), before, after)
    assert once.auroc[1] == pytest.approx(roc_auc_score(anomalous[:40], after))
    groups = trainer.groups[trainer.reviewed]
    copied = compare_rankings(anomalous, groups, np.tile(before, 20), np.tile(after, 20))
    assert copied.p_value == pytest.approx(once.p_value)


def test_noise_does_not_win_over_a_score_that_is_worse_than_chance():
    anomalous = np.arange(400) < 100
    noise = np.random.default_rng(0).random(400)
    assert not compare_rankings(anomalous, np.arange(400), -1.0 * anomalous, noise).won


@pytest.mark.parametrize(
    ("imbalance", "size"), [("costs", 100), ("oversample", 180), ("undersample", 20)]
)
def test_each_way_gives_both_verdicts_the_same_say(imbalance, size):
    anomalous = np.arange(100) < 10
    places, costs = balance(anomalous, imbalance)
    assert len(places) == size
    assert costs[anomalous[places]].sum() == pytest.approx(costs.sum() / 2)


def test_a_column_name_stays_text():
    name, contest = "![x](y)|<b>\x1b", RankingComparison((0.5, 0.9), (0.1, 0.4), 0.0)
    outcome = LearningOutcome(
        "", contest, [WeightChange(name, 1, 2, 0.1)], {name: "why"}, "v0002", "v0002", None
    )
    assert "\x1b" not in outcome.text()
    assert not any(mark in page for page in outcome.artifacts().values() for mark in ("![", "<b>"))
