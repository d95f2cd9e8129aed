import shutil

import pytest

from micad.config import InputError
from micad.explain import explain
from micad.store.workspace import Workspace


def test_a_flagged_record_reads_as_on_the_page(orders):
    first = orders.scored[0]
    assert explain(Workspace(orders.out).feed(), first.id)[1] == [first]


def test_an_unflagged_record_gets_expectations_and_terms(orders):
    row = int(orders.scores["score"].idxmin())
    (case,) = explain(Workspace(orders.out).feed(), None, row=row)[1]
    assert not case.flagged
    assert sum(term.points for term in case.terms) == pytest.approx(orders.scores["score"][row])
    assert all(each.expected for each in case.detail.record if each.name in ("net", "units"))


def test_every_record_with_a_repeated_id_is_described(orders):
    _, cases = explain(Workspace(orders.out).feed(), orders.table["order"][40])
    assert [case.row for case in cases] == [40, 41]


def test_without_an_id_column_the_id_is_the_row(nights):
    feed = Workspace(nights.quiet.out).feed()
    summary, (case,) = explain(feed, "7")
    assert (summary.run, case.row) == (nights.cents.run.name, 7)
    summary, (case,) = explain(feed, "7", run=nights.quiet.run.name)
    assert case.score == nights.quiet.scores["score"][7]
    with pytest.raises(InputError, match="has not scored"):
        explain(feed, "7", run=nights.history.name)


def test_a_record_that_cannot_be_found_is_an_input_error(orders, tmp_path):
    feed = Workspace(orders.out).feed()
    with pytest.raises(InputError, match="no scored record with the id '7'"):
        explain(feed, "7")
    with pytest.raises(InputError, match="rejected it: 'units' is below the minimum"):
        explain(feed, orders.table["order"][30])
    with pytest.raises(InputError, match="either"):
        explain(feed, None)
    with pytest.raises(InputError, match="no finished run"):
        explain(Workspace(tmp_path).feed(), "7")


def test_a_record_that_the_last_run_rejected_gets_no_older_answer(orders, run_stages, tmp_path):
    feed, table = (
        Workspace(shutil.copytree(orders.out, tmp_path / "out")).feed(),
        orders.table[:200],
    )
    table = table[["order", "units", "net"]]
    table.assign(units=table["units"].mask(table.index == 50, -1)).to_csv(
        tmp_path / "t.csv", index=False
    )
    run = run_stages(
        feed.root, "run", tmp_path / "t.csv", id="order", columns={"units": {"min": 0}}
    )
    with pytest.raises(InputError, match=f"{run.name} rejected it"):
        explain(feed, table["order"][50])
    assert explain(feed, orders.table["order"][500])[0].run == orders.run.name


def test_the_command_prints_a_case_without_loading_pandas_or_prefect(orders, micad):
    first = orders.scored[0]
    done = micad(
        "explain", first.id, "--out", ".", cwd=orders.out, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert first.reason in done.stdout
    assert first.detail.comparables[5][0] in done.stdout
    assert " micad.explain" in done.stderr
    assert " pandas" not in done.stderr and " prefect" not in done.stderr


def test_the_command_asks_the_model_without_loading_scikit_learn(nights, micad):
    timed = {"PYTHONPROFILEIMPORTTIME": "1"}
    done = micad(
        "explain", 7, "--run", nights.quiet.run.name, "--out", ".", cwd=nights.quiet.out, env=timed
    )
    assert "not flagged" in done.stdout and "Peer group: " in done.stdout
    assert " numba" in done.stderr and " sklearn" not in done.stderr
