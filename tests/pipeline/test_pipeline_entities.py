"""Leans and bursts that no single night shows are found with the nights before, and told once."""

import shutil

import numpy as np
import pandas as pd

SHOPS = list("ABCDEFGHIJKLMNOPQRST")


def orders_of(shops, day, seed):
    total = np.random.default_rng(seed).normal(100, 5, len(shops)).round(2)
    ids = [f"D{seed}-{k:02}" for k in range(len(shops))]
    day = pd.Timestamp("2025-01-01") + pd.Timedelta(days=day)
    return pd.DataFrame({"order_id": ids, "shop": shops, "day": day, "total": total})


def test_a_lean_and_a_burst_build_up_over_batches(tmp_path, run_stages):
    reference = pd.concat(orders_of(SHOPS, day, day) for day in range(0, 100, 10))
    reference.to_csv(tmp_path / "history.csv", index=False)
    run_stages(tmp_path / "model", "train", tmp_path / "history.csv", entity="shop")

    def told(workspace, batch):
        """Shop A charges 10% more. Shop B has six more orders in each batch of one day."""
        table = orders_of([*SHOPS, "A", *"BBBBBB"], 100, 100 + batch)
        table.loc[table["shop"] == "A", "total"] += 10
        table.to_csv(path := tmp_path / f"{batch}.csv", index=False)
        if not (tmp_path / workspace).exists():
            shutil.copytree(tmp_path / "model", tmp_path / workspace)
        run = run_stages(tmp_path / workspace, "score", path)
        found = pd.read_parquet(run.folder / "findings.parquet")
        found = found[found["check"].isin(["lean", "burst"])]
        return list(found["check"] + " of " + found["message"].str.split(":").str[0])

    batches = [told("out", batch) for batch in range(6)]
    assert sorted(each for found in batches for each in found) == [
        "burst of shop B",
        "lean of shop A",
    ]
    assert not any(told(f"alone-{k}", k) for k, found in enumerate(batches) if found)
