import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from micad import synthetic
from micad.config import InputError
from micad.data.keys import KnownRecords, content_keys
from micad.feedback.intake import take_in
from micad.runs.opening import open_run
from micad.schemas.columns import LABEL, Column
from micad.store.model_info import read_info
from micad.store.records import read_part
from micad.store.verdicts import verdicts_of
from micad.store.workspace import Workspace


@pytest.fixture(scope="module")
def claims():
    table = synthetic.claims(400, fault_share=0.02)[0]
    table = table[["claim_id", "injury", "age", "claimed_on", "days", "bill"]].copy()
    table.loc[[10, 11], "claim_id"] = "TWICE"
    table.loc[12, "claim_id"] = "007"
    return table


@pytest.fixture(scope="module")
def scored(tmp_path_factory, run_stages, claims):
    folder = tmp_path_factory.mktemp("scored")
    claims.to_csv(folder / "claims.csv", index=False)
    run_stages(folder / "out", "train", folder / "claims.csv", id="claim_id")
    run_stages(folder / "out", "score", folder / "claims.csv")
    return folder / "out"


@pytest.fixture
def home(scored, tmp_path):
    return Workspace(shutil.copytree(scored, tmp_path / "out")).feed()


@pytest.fixture
def say(home, tmp_path):
    def say(text, **options):
        (tmp_path / "verdicts.csv").write_text(text)
        return take_in(home, tmp_path / "verdicts.csv", **options)

    return say


@pytest.fixture
def score(home, tmp_path, finish):
    def score(table, **fields):
        table.to_csv(tmp_path / "night.csv", index=False)
        run = finish(open_run(home, "score", [str(tmp_path / "night.csv")], None, {}, **fields))
        return run, pd.read_parquet(run.folder / "scores.parquet")

    return score


def keys_of(run):
    keys = pd.read_parquet(run.work / "keys.parquet")
    return [
        f"{run.name}/{row}/{key:016x}" for row, key in zip(keys["row"], keys["key"], strict=True)
    ]


def labels_in_force(feed):
    return KnownRecords(verdicts_of(feed)).labelled_records(feed.runs()[0].columns())[LABEL]


def test_what_cannot_be_used_is_reported_and_the_rest_is_stored(home, say):
    intake = say(
        "Claim_ID,Verdict\nC0000001,ANOMALY\n007, normal \nC0000002,\n"
        "C0000003,maybe\n7,normal\nTWICE,normal\nx\x1b[2J,normal\n"
    )
    assert verdicts_of(home)[["row", "verdict"]].to_numpy().tolist() == [
        [0, "anomaly"],
        [12, "normal"],
    ]
    word, unknown, ambiguous = intake.problems
    assert "'maybe'" in word
    assert "'7'" in unknown and "\x1b" not in unknown
    assert "ambiguous" in ambiguous and "'TWICE'" in ambiguous


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("claim_id,verdict\nC9,normal\n", "unknown record"),
        ("claim_id,verdict\nC0000001,\n", "has no verdict"),
        ("claim_id,opinion\nC0000001,normal\n", "needs a column 'verdict'"),
        ("name,verdict\nC0000001,normal\n", "the id column"),
        ("key,verdict\nrubbish,normal\n", "'rubbish'"),
    ],
)
def test_a_file_without_a_usable_verdict_is_refused(home, say, text, cause):
    with pytest.raises(InputError, match=cause):
        say(text)
    assert verdicts_of(home).empty


def test_a_later_verdict_replaces_an_earlier_and_the_earlier_file_cannot_undo_that(home, say):
    first = "claim_id,verdict\nC0000001,anomaly\nC0000002,anomaly\n"
    say(first)
    assert say("claim_id,verdict\nC0000001,normal\n").replaced == 1
    intake = say(first)
    assert (len(intake.stored), intake.repeated, intake.overruled) == (0, 2, 1)
    assert verdicts_of(home)[["verdict"]]["verdict"].tolist() == ["anomaly", "anomaly", "normal"]
    assert sorted(labels_in_force(home)) == [0, 1]
    say(first, again=True)
    assert sorted(labels_in_force(home)) == [1, 1]


def test_a_workbook_names_records_by_key_and_its_sample_estimates_the_misses(home, tmp_path):
    (run,) = home.runs()
    sheet = pd.DataFrame(
        {
            "claim_id": "TWICE",
            "verdict": ["normal", "anomaly", "normal", "normal", "normal"],
            "key": keys_of(run)[10:15],
            "sample": ["flagged", *["random"] * 4],
        }
    )
    sheet.to_excel(tmp_path / "review.xlsx", index=False)
    intake = take_in(home, tmp_path / "review.xlsx")
    assert intake.stored["row"].tolist() == [10, 11, 12, 13, 14]
    unflagged = run.manifest.rows["scored"] - run.manifest.rows["flagged"]
    assert "1 of the 4" in intake.misses and f"about {unflagged / 4:.0f} missed" in intake.misses


def test_a_cleared_record_stays_out_of_the_queue_until_it_has_another_fault(
    home, say, score, claims
):
    (first,) = home.runs()
    top = pd.read_parquet(first.folder / "scores.parquet").query("flagged and claim_id != 'TWICE'")
    top = top.nlargest(1, "score").iloc[0]
    cleared = f"claim_id,verdict\n{top['claim_id']},normal\n"
    say(cleared)
    run, rows = score(claims[::-1], judges_all=True)
    assert top["claim_id"] not in {case.id for case in run.summary().queue}
    assert not rows.set_index("claim_id")["flagged"][top["claim_id"]]

    changed = claims.copy()
    changed.loc[top["row"], "bill"] *= 1000
    run, _ = score(changed)
    assert top["claim_id"] in {case.id for case in run.summary().queue}
    assert say(cleared).stored.empty  # the old file must not clear the new values
    assert say(f"claim_id,verdict\n{top['claim_id']},anomaly\n").stored["run"].item() == run.name
    named = say(f"row,verdict\n{top['row']},anomaly\n", run=first.name)
    assert (named.stored["run"].item(), named.replaced) == (first.name, 1)


def test_a_key_is_found_in_another_run_once_its_own_is_deleted(home, say, score, claims):
    (first,) = home.runs()
    key = keys_of(first)[0]
    score(claims[::-1], judges_all=True)
    shutil.rmtree(first.folder)
    assert say(f"key,verdict\n{key},normal\n").stored["row"].item() == len(claims) - 1


def test_verdicts_keep_their_records_values_after_the_run_is_deleted(home, say):
    (run,) = home.runs()
    columns = [Column(**each) for each in read_info(home.model_folder("1")).columns]
    records = read_part(run.work / "records.parquet", 0)[:50]
    say("row,verdict\n" + "".join(f"{row},normal\n" for row in range(50)))
    shutil.rmtree(run.folder)
    table = KnownRecords(verdicts_of(home)).labelled_records(columns)
    anomalous = table.pop(LABEL)
    assert table.index.tolist() == content_keys(records, columns).tolist()
    pd.testing.assert_frame_equal(table.reset_index(drop=True), records[table.columns])
    assert not anomalous.any()
    further = [*columns, Column(name="new", kind="number", role="variable")]
    assert KnownRecords(verdicts_of(home)).labelled_records(further).empty


@pytest.mark.parametrize("change", ["added", "ignored", "retyped"])
def test_verdicts_survive_a_change_of_columns(home, say, claims, tmp_path, run_stages, change):
    say("row,verdict\n" + "".join(f"{row},normal\n" for row in range(160)))
    table = claims.assign(desk=claims.index % 7) if change == "added" else claims
    options = {
        "ignored": {"ignore": ["age"]},
        "retyped": {"columns": {"days": {"kind": "category"}}},
    }
    table.to_csv(tmp_path / "night.csv", index=False)
    run = run_stages(
        home.root, "run", tmp_path / "night.csv", id="claim_id", **options.get(change, {})
    )
    labels = pd.read_parquet(run.work / "keys.parquet")["label"]
    assert labels.dropna().index.tolist() == list(range(160))
    assert all(case.row >= 160 for case in run.summary().queue if case.flagged)


def test_a_newer_or_damaged_file_of_verdicts_is_refused(home, say):
    say("row,verdict\n0,normal\n")
    file = home.root / "review/micad.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute("pragma user_version = 99")
    with pytest.raises(InputError, match="newer micad"):
        verdicts_of(home)
    file.write_bytes(b"rubbish" * 1000)
    with pytest.raises(InputError, match="damaged"):
        verdicts_of(home)


def test_a_verdict_holds_when_a_new_model_reads_zoned_times_as_local(tmp_path, run_stages, claims):
    days = pd.to_datetime(claims["claimed_on"]).dt.strftime("%Y-%m-%dT09:30:00")
    one_zone = claims.assign(claimed_on=days + "+01:00")
    two_zones = one_zone.copy()
    two_zones.loc[200:, "claimed_on"] = days + "-08:00"
    one_zone.to_csv(tmp_path / "local.csv", index=False)
    two_zones.to_csv(tmp_path / "utc.csv", index=False)
    runs = []
    for table in ("utc.csv", "local.csv"):
        run_stages(tmp_path / "out", "train", tmp_path / table, id="claim_id")
        runs.append(run_stages(tmp_path / "out", "score", tmp_path / table))
        if len(runs) == 1:
            (tmp_path / "verdicts.csv").write_text("row,verdict\n3,normal\n")
            take_in(Workspace(tmp_path / "out").feed(), tmp_path / "verdicts.csv")
    before, after = (read_part(run.work / "records.parquet", 0)["claimed_on"][3] for run in runs)
    assert (before.hour, after.hour) == (8, 9)
    assert keys_of(runs[0])[3].split("/")[-1] == keys_of(runs[1])[3].split("/")[-1]
