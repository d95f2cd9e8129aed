"""What was dismissed as a kind stays out."""

import numpy as np
import pandas as pd

from micad import synthetic
from micad.cli.options import Place
from micad.cli.reviewing import learn
from micad.feedback.intake import take_in
from micad.store.workspace import Workspace


def test_dismissed_refunds_stay_out_with_no_anomaly_to_learn_from(tmp_path, run_stages, capsys):
    table = synthetic.ledger(2400, 0, 0)[0].query("amount > 0").reset_index(drop=True)
    random, home = np.random.default_rng(0), Workspace(tmp_path / "out").feed()
    history, first, second = table[:1000], table[1000:1700].copy(), table[1700:].copy()
    refunds = [
        random.choice(t.index[t["amount"] > 300], n, False) for t, n in ((first, 25), (second, 13))
    ]
    first.loc[refunds[0], "amount"] *= -1
    second.loc[refunds[1], "amount"] *= -1
    second.loc[refunds[1][0], "amount"] = -5e6

    def run(kind, part):
        part.to_csv(source := tmp_path / f"{part.index[0]}.csv", index=False)
        folder = run_stages(home.root, kind, source, id="payment_id").folder
        return kind == "score" and pd.read_parquet(folder / "scores.parquet").set_axis(part.index)

    run("train", history)
    assert run("score", first)["flagged"][refunds[0]].sum() >= 20
    verdicts = first.loc[refunds[0], ["payment_id"]].assign(verdict="normal")
    verdicts.to_csv(tmp_path / "verdicts.csv", index=False)
    take_in(home, tmp_path / "verdicts.csv")
    learn(place=Place(out=home.root))
    assert "amount is negative" in capsys.readouterr().out
    # A refund far larger than any that was dismissed is of another kind.
    assert run("score", second)["flagged"][refunds[1]].tolist() == [True] + [False] * 12
