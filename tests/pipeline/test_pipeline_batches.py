"""Training once and scoring batches, through the stages and real files."""

import json
import shutil

import pandas as pd
import pytest

from micad import Detector, InputError
from micad.model_files import load_model
from micad.runs.resuming import reopen_run
from micad.store.files import read_json
from micad.store.workspace import Workspace


@pytest.fixture(scope="module")
def trained(tmp_path_factory, run_stages, night):
    folder = tmp_path_factory.mktemp("trained")
    run_stages(folder / "out", "train", night(folder / "history.csv", 0, 1500), weights={"bill": 2})
    return folder


@pytest.fixture
def out(trained, tmp_path):
    return shutil.copytree(trained / "out", tmp_path / "out")


def scores(run):
    return pd.read_parquet(run.folder / "scores.parquet")


def test_a_stored_model_scores_as_the_detector_does_in_chunks_of_any_size(
    out, trained, tmp_path, run_stages, night
):
    path = night(tmp_path / "batch.csv", 1)
    whole, chunked = (
        run_stages(out, "score", path),
        run_stages(out, "score", path, compute={"chunk_rows": 137}),
    )
    direct = (
        Detector(weights={"bill": 2})
        .fit(pd.read_csv(trained / "history.csv"))
        .score(pd.read_csv(path))
    )
    pd.testing.assert_frame_equal(scores(whole).drop(columns="row"), direct.rows, check_exact=True)
    assert direct.rows["flagged"].any()
    for name in ("scores.parquet", "cells.parquet"):
        assert pd.read_parquet(whole.folder / name).equals(pd.read_parquet(chunked.folder / name))


@pytest.mark.parametrize("name", ["model.json", "reference.parquet"])
def test_a_damaged_model_is_refused(out, name):
    path = out / "models/v0001" / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"damaged: {name}"):
        load_model(out / "models/v0001")


@pytest.mark.parametrize("name", ["fitted.json", "arrays.npz"])
def test_a_damaged_cache_is_fitted_anew_to_the_same_scores(out, trained, name, caplog):
    (path,) = out.glob(f"models/v0001/.fitted-*/{name}")
    path.write_bytes(path.read_bytes()[:-20])
    table = pd.read_csv(trained / "history.csv")
    assert (
        Detector.load(out)
        .score(table)
        .rows.equals(Detector.load(trained / "out").score(table).rows)
    )
    assert caplog.text.count("anew") == 1


def test_a_model_of_a_newer_format_is_refused(out):
    path = out / "models/v0001/model.json"
    path.write_text(json.dumps({**read_json(path), "format_version": 99}))
    with pytest.raises(InputError, match=r"newer.*Upgrade"):
        load_model(out / "models/v0001")


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("bill", lambda table: table["bill"] * 100),
        ("region", lambda table: None),
        (
            "treatment",
            lambda table: table["treatment"].map(
                {
                    "rest": "cast",
                    "physiotherapy": "dressing",
                    "cast": "rest",
                    "dressing": "physiotherapy",
                    "surgery": "surgery",
                }
            ),
        ),
    ],
)
def test_a_broken_column_is_one_incident_and_the_rest_is_judged(
    out, tmp_path, run_stages, night, column, change
):
    def spoil(table):
        table.loc[5, "days"] = 5000
        return table.assign(**{column: change})

    run = run_stages(out, "score", night(tmp_path / "batch.csv", 1, 600, spoil))
    assert [incident["column"] for incident in read_json(run.work / "feed.json")["incidents"]] == [
        column
    ]
    rows = scores(run)
    assert (rows["flagged"][5], rows["top_variable"][5]) == (True, "days")
    assert rows["flagged"].mean() < 0.03
    assert column not in set(rows["top_variable"])


def test_a_small_batch_is_judged_row_by_row(out, tmp_path, run_stages, night):
    run = run_stages(
        out,
        "score",
        night(tmp_path / "batch.csv", 1, 50, lambda table: table.assign(bill=table["bill"] * 100)),
    )
    assert run.manifest.incidents == 0
    assert scores(run)["flagged"].mean() > 0.9


def test_a_corrected_file_under_the_same_name_is_scored_anew(
    out, tmp_path, run_stages, finish, night
):
    path = night(
        tmp_path / "batch.csv",
        1,
        change=lambda table: table.assign(bill=table["bill"].mask(table.index == 7, 9e7)),
    )
    run = run_stages(out, "score", path)
    assert scores(run)["flagged"][7]
    night(path, 1)
    assert scores(finish(run))["flagged"][7]  # a retry keeps the batch that it has scored
    anew = finish(reopen_run(run))
    assert scores(anew)[["row", "flagged"]].to_numpy().tolist() == [[7, False]]


def test_rules_reject_rows_and_the_counts_add_up(tmp_path, run_stages, night):
    def spoil(table):
        return (
            table.astype({"days": object})
            .assign(score=1.5)
            .pipe(
                lambda t: t.assign(
                    days=t["days"].mask(t.index == 2, "many"), bill=t["bill"].mask(t.index == 4, -1)
                )
            )
        )

    run = run_stages(
        tmp_path / "out",
        "run",
        night(tmp_path / "a.csv", 0, change=spoil),
        columns={"bill": {"min": 0}},
    )
    assert list(pd.read_parquet(run.folder / "rejected.parquet")["row"]) == [4]
    assert list(scores(run)["row"][:4]) == [0, 1, 2, 3]
    assert [run.manifest.rows[name] for name in ("read", "scored", "rejected")] == [300, 299, 1]
    (case,) = [case for case in run.summary().queue if case.row == 4]
    assert case.reason == "The row was rejected: 'bill' is below the minimum of 0 (-1.0)"


def test_a_provider_who_pads_every_bill_comes_first(tmp_path, run_stages):
    from micad.synthetic import claims

    table = claims(4000, 5, 0)[0]
    padded = table.index[table["provider"] == "P007"]
    table = table.drop(padded[60:])
    table.to_parquet(tmp_path / "clean.parquet")
    table.loc[padded[:60], "bill"] = (table["bill"] * 1.15).round(2)
    table["total"] = (table["bill"] + table["medicines"] + table["fee"]).round(2)
    pd.concat([table, table[:1].assign(claim_id="again")]).to_parquet(tmp_path / "padded.parquet")
    clean, run = (
        run_stages(tmp_path / "out", "run", tmp_path / f"{name}.parquet", entity="provider")
        for name in ("clean", "padded")
    )
    assert len(pd.read_parquet(clean.folder / "entities.parquet")) <= 1
    assert pd.read_parquet(run.folder / "entities.parquet")["entity"][0] == "P007"
    assert pd.read_parquet(run.folder / "repeats.parquet").to_numpy().tolist() == [[len(table), 0]]


def test_retraining_follows_drift_and_leaves_out_broken_feeds(out, tmp_path, run_stages, night):
    for seed, factor in enumerate([1.4, 1.4, 100, 1.4], 1):
        run_stages(
            out,
            "score",
            night(
                tmp_path / f"{seed}.csv",
                seed,
                700,
                lambda table, k=factor: table.assign(bill=table["bill"] * k),
            ),
        )
    run = run_stages(out, "retrain")
    assert read_json(run.work / "published.json") == {"version": "v0002", "current": True}
    model = load_model(out / "models/v0002")
    assert set(model.recipe.reference["claim_id"].str[:2]) == {"N1", "N2", "N4"}
    assert model.recipe.settings.weights == {"bill": 2}


def test_a_retrained_model_that_predicts_worse_does_not_become_current(
    out, tmp_path, run_stages, night
):
    night(tmp_path / "early.csv", 1, 400, lambda table: table.assign(bill=table["bill"] * 1.9))
    run_stages(out, "score", tmp_path / "early.csv")
    run_stages(out, "score", night(tmp_path / "late.csv", 2, 270))
    run = run_stages(out, "retrain")
    assert read_json(run.work / "published.json")["current"] is False
    assert Workspace(out).feed().current() == "v0001"


def test_redoing_a_run_keeps_a_review_sheet_that_was_written_in(
    out, tmp_path, run_stages, finish, night
):
    run = run_stages(out, "score", night(tmp_path / "batch.csv", 1))
    (run.folder / "review.xlsx").write_bytes(b"a morning of verdicts")
    finish(reopen_run(run, "rank"))
    assert [path.read_bytes() for path in run.folder.glob("review-edited-*.xlsx")] == [
        b"a morning of verdicts"
    ]
    assert (run.folder / "review.xlsx").read_bytes().startswith(b"PK")


def test_a_few_rejected_rows_are_given_no_false_cause(tmp_path, run_stages, night):
    def spoil(table):
        return table.assign(bill=table["bill"].mask(table.index < 7, -1 - table.index.to_series()))

    path = night(tmp_path / "a.csv", 0, change=spoil)
    run = run_stages(tmp_path / "out", "run", path, columns={"bill": {"min": 0}})
    rejected = [case for case in run.summary().queue if case.row < 7]
    assert [case.size for case in rejected] == [1] * 7
