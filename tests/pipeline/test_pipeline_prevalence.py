"""A kind of finding is counted over the whole batch, however that is cut into parts."""

import subprocess
import sys

import numpy as np
import pandas as pd

from micad import Detector
from micad.synthetic import ledger


def micad_explain(out, *arguments):
    command = [sys.executable, "-m", "micad", "explain", "--out", str(out), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_change_in_a_few_percent_is_one_case_whatever_the_chunks(tmp_path, run_stages):
    table, _ = ledger(5000, fault_share=0)
    table["channel"] = np.where(table.index % 2, "post", "portal")
    past, night = table[:3000], table[3000:].reset_index(drop=True)
    night.loc[::16, "channel"] = "app"
    night.loc[32, "amount"] = abs(night["amount"][32]) * 100 + 50_000
    past.to_csv(tmp_path / "past.csv", index=False)
    night.to_csv(tmp_path / "night.csv", index=False)

    results = []
    for chunk_rows in (100_000, 150):
        out = tmp_path / f"out{chunk_rows}"
        run_stages(out, "train", tmp_path / "past.csv")
        run = run_stages(out, "score", tmp_path / "night.csv", compute={"chunk_rows": chunk_rows})
        scores = pd.read_parquet(run.folder / "scores.parquet")
        results.append((scores, pd.read_parquet(run.work / "cases.parquet")))
    for whole, in_parts in zip(*results, strict=True):
        pd.testing.assert_frame_equal(whole, in_parts)

    scores, cases = results[0]
    assert scores["flagged"][::16].sum() < 15
    assert scores["flagged"][32]
    assert "channel" not in scores["reason"][32]
    assert cases["rows"].map(len).max() > 100
    told = micad_explain(out, "--row", "48")
    assert "not flagged, as its kind of finding is too common" in told
    assert scores["flagged"].equals(Detector().fit(past).score(night).rows["flagged"])
