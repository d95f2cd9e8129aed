"""From verdicts to a current model, and what becomes of it afterwards."""

import io
import logging
import shutil
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest

from micad.cli import reviewing
from micad.cli.options import Place
from micad.feedback.intake import take_in
from micad.feedback.training import TooFewVerdicts
from micad.flows.learning_stages import learn_from_verdicts as learn
from micad.model_files import load_model
from micad.store.queue import QueueView, queue_page
from micad.store.workspace import Workspace

pytestmark = pytest.mark.usefixtures("small_forests")


def orders(path, seed, shares=None):
    """Write synthetic orders, of which those of one desk are fraud."""
    random = np.random.default_rng(seed)
    units = random.integers(1, 40, 600)
    table = pd.DataFrame(
        {
            "order_id": [f"N{seed}-{each}" for each in range(600)],
            "desk": random.choice(list("abcdefgh"), 600, p=shares),
            "units": units,
            "price": (units * 9 * random.lognormal(0, 0.1, 600)).round(2),
        }
    )
    table.to_csv(path, index=False)
    return table.assign(verdict=np.where(table["desk"] == "c", "anomaly", "normal"))


@pytest.fixture(scope="module")
def learnt(tmp_path_factory, run_stages, small_forests):
    folder = tmp_path_factory.mktemp("learnt")
    table = orders(folder / "orders.csv", 0)
    run_stages(folder / "micad-output", "run", folder / "orders.csv", id="order_id")
    table[["order_id", "verdict"]][:400].to_csv(folder / "verdicts.csv", index=False)
    with redirect_stdout(io.StringIO()) as said:
        reviewing.review(folder / "verdicts.csv", place=Place(out=folder / "micad-output"))
        reviewing.learn(place=Place(out=folder / "micad-output"))
    return folder / "micad-output", said.getvalue()


@pytest.fixture
def home(learnt, tmp_path):
    ignore = shutil.ignore_patterns("prefect")
    return Workspace(shutil.copytree(learnt[0], tmp_path / "out", ignore=ignore)).feed()


def test_the_commands_make_a_model_from_a_run_and_its_verdicts(learnt, home):
    for words in ("Stored 400 verdicts", "AUROC", "importance\ndesk ", "is now current"):
        assert words in learnt[1]
    assert home.current() == "v0001"


def test_the_same_verdicts_make_no_further_model(home):
    shutil.rmtree(home.root / "runs")
    outcome = learn(home)
    assert (outcome.version, home.versions()) == (None, ["v0001"])
    assert outcome.comparison.auroc[0] == outcome.comparison.auroc[1]
    assert all(weight.before == weight.after for weight in outcome.weights)


def test_retraining_keeps_what_was_learnt_and_training_says_that_it_does_not(
    home, tmp_path, run_stages, caplog
):
    night = orders(tmp_path / "night.csv", 1, np.array([2, 2, 3, 3, 3, 2, 2, 3]) / 20)
    run = run_stages(home.root, "score", tmp_path / "night.csv")
    rows = pd.read_parquet(run.folder / "scores.parquet")
    assert rows["flagged"][night["desk"] == "c"].mean() > 0.9

    run_stages(home.root, "retrain")
    old, new = (load_model(home.model_folder(version)) for version in "12")
    assert old.fitted.engine.variables[0].keys != new.fitted.engine.variables[0].keys
    assert new.recipe.settings.weights == old.recipe.settings.weights
    rows = new.judge(new.batch(night)).rows
    assert rows["flagged"][night["desk"] == "c"].mean() > 0.8
    assert rows["flagged"][night["desk"] != "c"].mean() < 0.02

    caplog.set_level(logging.INFO, "micad")
    run_stages(home.root, "train", tmp_path / "night.csv")
    assert "starts afresh" in caplog.text
    assert load_model(home.model_folder("3")).recipe.verdicts is None


def test_faint_fraud_fills_the_review_budget_and_few_are_flagged(tmp_path, run_stages):
    """One desk has all the fraud, but two in three of its orders are sound."""
    home, table = Workspace(tmp_path / "out").feed(), orders(tmp_path / "orders.csv", 3)
    run_stages(home.root, "run", tmp_path / "orders.csv", id="order_id")
    table.loc[np.random.default_rng(0).random(600) > 1 / 3, "verdict"] = "normal"
    table.to_csv(tmp_path / "verdicts.csv", index=False)
    take_in(home, tmp_path / "verdicts.csv")
    assert learn(home).version
    night = pd.concat([orders(tmp_path / "night.csv", 4), table.query("verdict == 'normal'")])
    night.drop(columns="verdict").to_csv(tmp_path / "night.csv", index=False)
    summary = run_stages(home.root, "score", tmp_path / "night.csv", review_budget=40).summary()
    assert summary.rows.flagged < 20 and len(summary.queue) == 40
    rows = [case.row for case in summary.queue]
    assert (night["desk"].take(rows) == "c").mean() > 0.9 and max(rows) < 600
    assert "desk = c" in summary.queue[-1].reason
    with home.workspace.database() as database:
        assert queue_page(database, QueueView(run=summary.run), ["default"])[1].count == 40


def test_shuffled_verdicts_leave_the_workspace_without_a_model(tmp_path, run_stages):
    home, table = Workspace(tmp_path / "out").feed(), orders(tmp_path / "orders.csv", 2)
    run_stages(home.root, "run", tmp_path / "orders.csv", id="order_id")
    with pytest.raises(TooFewVerdicts, match="micad review"):
        learn(home)
    table["verdict"] = np.random.default_rng(0).permutation(table["verdict"])
    table[:200].to_csv(tmp_path / "verdicts.csv", index=False)
    take_in(home, tmp_path / "verdicts.csv")
    assert "No new model" in learn(home).text()
    assert (home.current(), home.versions()) == (None, [])
