"""A morning's work, over HTTP."""

import io
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Timer

import httpx
import numpy as np
import openpyxl
import pandas as pd
import pytest

from micad.explain import decided
from micad.feedback.intake import take_in
from micad.feedback.kinds import kinds_of_case
from micad.report.terminal import summary_lines


def names(cases):
    return [case["name"] for case in cases]


def test_an_overlapping_extract_raises_no_case_twice(home, cases):
    first, second = (set(names(cases(run=run.name))) for run in home.runs())
    assert first and second and not first & second
    assert home.runs()[1].manifest.rows["unchanged"]
    assert sorted(names(cases())) == sorted(first | second)
    stakes = [case["stake"] for case in cases(sort="stake")]
    assert stakes == sorted(stakes, reverse=True)


def test_search_and_filters(books, cases):
    for text in ("1010101", "1,010,101", "ONERROR 1010"):
        assert names(cases(q=text)) == [books.markup]
    assert names(cases(column="amount", value="909,090")) == ["=1+1"]
    assert not cases(q="%") and not cases(column="'; --", value="1")
    assert {case["kind"] for case in cases(check="duplicate")} == {"duplicate"}


@pytest.mark.parametrize(
    "path",
    [
        "/?page=0",
        "/?sort=1",
        "/cases/999999",
        f"/cases/{10**30}",
        "/runs/nope",
        "/runs/..%2Freview/micad.db",
        "/exceptions/new",
        "/exceptions/new?kind=[",
        "/exceptions/new?kind={}",
        "/trends?by=year",
    ],
)
def test_a_wrong_address_gets_a_refusal_in_words(ann, path):
    answer = ann.get(path)
    assert answer.status_code in (400, 404) and "That did not work" in answer.text


def test_a_verdict_shows_in_the_report_in_explain_and_in_the_findings(home, ann, cases):
    (case,), run = cases(q="909090"), home.runs()[1]
    ann.act(case, "comment", text="Credit note <b>asked</b> for")
    following = cases()[names(cases()).index("=1+1") + 1]
    assert ann.act(case, "anomaly").url.path == f"/cases/{following['id']}"
    assert "confirmed by ann" in ann.get(f"/runs/{run.name}/report.html").text
    found = pd.read_csv(io.StringIO(ann.get(f"/runs/{run.name}/findings.csv").text))
    (row,) = set(found["row"][found["verdict"] == "anomaly"])
    assert set(found["payment_id"][found["row"] == row]) == {"'=1+1"}
    said = "\n".join(decided(run, row))
    assert "Verdict: confirmed by ann" in said and "Credit note <b>asked</b> for" in said


def test_a_groups_repairs_reach_the_corrected_table_until_they_are_undone(home, ann, books, cases):
    def corrected():
        return pd.read_csv(io.StringIO(ann.get(f"/runs/{home.runs()[1].name}/corrected.csv").text))

    before, (group,), (large,) = corrected(), cases(check="spelling"), cases(q="909090")
    assert ann.act(large, "accept").status_code == 400  # an estimate is no repair
    assert "cannot be" in ann.act(large, "correct", variable="amount", value="ten").text
    ann.act(group, "accept")
    ann.act(large, "correct", variable="amount", value="9,090.90")
    changes = before.compare(corrected())
    assert changes["vendor", "other"].dropna().tolist() == [books.vendor] * 6
    assert changes["amount", "other"].dropna().tolist() == [9090.9]
    ann.undo()
    ann.undo()
    assert corrected().equals(before) and not cases(status="confirmed")


def test_the_sheet_keeps_a_comment_and_a_corrected_value(home, ann, cases, tmp_path):
    book = openpyxl.load_workbook(home.runs()[1].folder / "review.xlsx")
    header, first, *_ = book.worksheets[0].iter_rows()
    cells = {name.value: cell for name, cell in zip(header, first, strict=True)}
    for name, value in {
        "verdict": "anomaly",
        "comment": "Rang them",
        "correct value": 101.5,
    }.items():
        cells[name].value = value
    book.save(tmp_path / "review.xlsx")
    take_in(home.feed(), tmp_path / "review.xlsx")
    (case,) = cases(status="confirmed")
    page = ann.get(f"/cases/{case['id']}").text
    assert "<q>Rang them</q>" in page and "<b>amount</b> is <b>101.5</b>" in page


def test_an_exception_applies_from_the_next_run_until_it_is_revoked(home, ann, books, cases, score):
    (case,) = cases(q="909090")
    with home.database() as database:
        kind = next(each for each in kinds_of_case(database, case["id"]) if each.column == "vendor")
    ann.act(cases(q="1010101")[0], "anomaly")
    preview = ann.get("/exceptions/new", params={"kind": kind.model_dump_json()}).text
    assert "would have hidden real faults" in preview
    ann.send_form(
        "/exceptions",
        kind=kind.model_dump_json(),
        note="Agreed",
        case=case["id"],
        version=case["version"],
    )
    assert "=1+1" in names(cases(status="excepted"))

    night = synthetic_night(books)
    run, rows = score(night)
    assert rows["flagged"][:3].tolist() == [False, True, True]  # it is no excuse for paying twice
    held = f"held back: Agreed (An unexpected value where vendor is {books.vendor})"
    assert held in "".join(summary_lines(run.summary(), run.folder))
    assert held in (run.folder / "report.html").read_text()
    assert re.search(r"N1.*amount is <b>700001", ann.get("/exceptions/1").text, re.S)

    assert "N1" not in names(cases())
    ann.send_form("/exceptions/1/revoke")
    assert "=1+1" in names(cases())
    assert "Nothing is held back" in ann.when_done("/exceptions/1")
    assert "N1" in names(cases())


def synthetic_night(books):
    """The vendor is overpaid, then paid twice; and another is overpaid."""
    own = books.table["vendor"][:800] == books.vendor
    night = pd.concat([books.table[:800][own][-2:], books.table[:800][~own][-1:]])
    night = night.assign(
        payment_id=["N1", "N2", "N3"], paid_on=night["paid_on"] + pd.Timedelta("7D")
    )
    night.iloc[[0, 2], -1] = 700_001.0, 800_002.0
    night.iloc[[0, 2], night.columns.get_loc("invoice_no")] = "INV-90001", "INV-90002"
    return night


def test_of_two_reviewers_on_one_case_the_second_is_told(ann, reviewer, cases):
    bo, case = reviewer("bo"), cases()[0]
    with ThreadPoolExecutor() as pool:
        answers = pool.map(
            lambda who, what: who.act(case, what, version=case["version"]),
            (ann, bo),
            ("anomaly", "normal"),
        )
        assert sorted(each.status_code for each in answers) == [200, 409]


def test_two_reviewers_and_a_night_work_at_once(ann, reviewer, books, cases, score):
    before = cases()

    def work(who, some):
        return {who.act(case, "anomaly").status_code for case in some}

    with ThreadPoolExecutor() as pool:
        night = pool.submit(score, books.table[800:])
        assert (
            list(pool.map(work, (ann, reviewer("bo")), (before[::2], before[1::2]))) == [{200}] * 2
        )
    assert night.result()[0].state == "completed"
    assert sorted(names(cases(status="confirmed"))) == sorted(names(before))


def test_any_actions_can_be_undone_in_turn(ann, cases):
    def state():
        return [(c["id"], c["status"], c["assignee"], c["confirmed"]) for c in cases(status="all")]

    random, states = np.random.default_rng(0), []
    for action in random.choice(["anomaly", "normal", "follow", "assign", "reopen"], 20):
        states.append(state())
        some = [*cases(status="all")[:2], *cases(status="all", check="spelling")]
        form = {"assignee": str(len(states))} if action == "assign" else {}
        assert ann.act(some[random.integers(3)], action, **form).is_success
    for before in reversed(states):
        ann.undo()
        assert state() == before


@pytest.mark.server
def test_no_acknowledged_verdict_is_lost_to_a_kill(home, reviewer, cases, clean_env):
    command = [
        sys.executable,
        "-m",
        "micad",
        "open",
        "--no-browser",
        "--port=0",
        "--out",
        home.root,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=clean_env) as process:
        try:
            assert "http://127.0.0.1:" in process.stdout.readline()
            ann, acknowledged = reviewer("ann"), []
            ann.follow_redirects = False
            with suppress(httpx.TransportError):
                for case in cases():
                    assert ann.act(case, "anomaly", version=case["version"]).status_code == 303
                    acknowledged.append(case["name"])
                    if len(acknowledged) == 5:
                        Timer(0.01, process.kill).start()
        finally:
            process.kill()
    confirmed = names(cases(status="confirmed"))
    assert confirmed[: len(acknowledged)] == acknowledged and len(acknowledged) >= 5
    with home.database() as database:
        assert database.execute("pragma integrity_check").fetchone()[0] == "ok"
        assert database.execute("select count(*) from events").fetchone()[0] == len(confirmed)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("big.csv", lambda: b"1" * 1_000_001, "limit of 1 MB"),
        ("big.csv", lambda: iter([b"1" * 600_000] * 2), "limit of 1 MB"),
        ("../notes.pdf", lambda: b"1", "is no table"),
        ("..", lambda: b"1", "is no table"),
    ],
)
def test_a_refused_upload_names_the_cause_and_leaves_nothing(home, ann, name, content, cause):
    answer = ann.put(f"/check?name={name}", content=content(), headers={"X-Token": ann.token})
    assert cause in answer.json()["refusal"]
    assert not list(home.root.glob("review/uploads/*")) and len(home.runs()) == 2


def test_a_dismissed_case_outlasts_scoring_its_file_again(home, ann, cases, books, run_stages):
    second = home.runs()[-1]
    case = next(case for case in cases(run=second.name, sort="new") if case["size"] == 1)
    ann.act(case, "normal")
    run_stages(home.root, "score", books.folder / "second.csv")
    assert second.state == "superseded"
    assert [dismissed["id"] for dismissed in cases(status="dismissed")] == [case["id"]]


def test_a_verdict_on_a_record_that_has_left_its_case_lands_on_no_other(ann, cases):
    path = f"/cases/{cases()[0]['id']}?record=999999"
    assert ann.send_form(path, action="normal", version=0).status_code == 404
    assert cases(status="dismissed") == []
