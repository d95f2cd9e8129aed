"""The stored queue: its order, how verdicts move a kind, and cases that are raised again."""

from collections import Counter

import pytest

from micad.report import words
from micad.schemas.cases import LEVEL_NAMES
from micad.schemas.findings import LEVELS
from micad.store import queue
from micad.store.cases import SAMPLE, CaseRecord, RaisedCase, store_run
from micad.store.changes import Sequel
from micad.store.decisions import Reviewer
from micad.store.levels import KindVerdicts, move_of, tier_if_open
from micad.store.parties import Dealings
from micad.store.undoing import last_action, undo
from micad.store.workspace import Workspace

FEEDS = ["default", "other"]


def raised(names, level, stake=None, kind=("amount", "total"), reason="Odd", score=9.0):
    """A synthetic case of the records with these one-word names."""
    check, variable = kind
    records = [
        CaseRecord(
            name,
            reason,
            {"kind": check, "variable": variable, "stake": stake, "name": name},
            {"row": 0, "shape": "", "record": "{}", "written": "{}", "details": {"reason": reason}},
            reason,
            {},
        )
        for name in names.split()
    ]
    columns = {"kind": check, "variable": variable, "checks": f",{check},", "raised_level": level}
    columns |= {
        "raised": "2026-01-01",
        "day": "2026-01-01",
        "score": score,
        "more": 0,
        "currency": "",
    }
    return RaisedCase(columns, f"All {reason}" if len(records) > 1 else None, records)


class Desk:
    """A database of cases, with short ways to fill it, read it and decide."""

    def __init__(self, database):
        self.database = database

    def night(self, *cases, feed="default"):
        name = f"run {self.database.value('select count(*) from runs')}"
        run = {"name": name, "feed": feed, "title": name, "day": "2026-01-01", "unflagged": 0}
        run |= {"unlisted": 0, "incidents": [], "held_back": {}, "about": {}}
        store_run(self.database, run, list(cases), Dealings(), [], Sequel(), withdraws=False)

    def cases(self, **view):
        page, _ = queue.queue_page(self.database, queue.QueueView(**view), FEEDS)
        return {case["name"]: case for case in page}

    def levels(self, **view):
        return [(name, case["level"]) for name, case in self.cases(**view).items()]

    def decide(self, names, verdict):
        for name in names.split():
            case = self.cases()[name]["id"]
            records = self.database.column("select id from records where case_id = ?", case)
            change = {"verdicts": [(record, verdict) for record in records]}
            Reviewer(self.database, "default", "ann").change_case(case, "decided", "", change)

    def why(self, name):
        move = move_of(self.database, case := self.cases()[name])
        return move and words.move_line(case, move)


@pytest.fixture
def desk(tmp_path):
    with Workspace(tmp_path).database(write=True) as database:
        yield Desk(database)


def test_cases_and_findings_have_the_same_levels():
    assert list(LEVEL_NAMES) == LEVELS


def test_the_queue_goes_by_level_then_money_then_score(desk):
    desk.night(raised("g", "unusual"), raised("f", "unusual", 1e6), raised("b", "wrong", 5))
    desk.night(raised("d", "likely", 10), raised("c", "likely", -20), raised("a", "wrong"))
    desk.night(raised("e", "likely", 10, score=8.0))
    assert "".join(desk.cases()) == "abcdefg"
    assert "".join(desk.cases(level="likely")) == "cde"
    assert next(iter(desk.cases(sort="stake"))) == "f"
    listed = queue.case_records(desk.database, "open", FEEDS)
    assert [row["level"] for row in listed] == [level for _, level in desk.levels()]
    ids, view = [case["id"] for case in desk.cases().values()], queue.QueueView()
    assert [queue.neighbour(desk.database, view, FEEDS, id) for id in ids] == [*ids[1:], None]
    _, whole = queue.queue_page(desk.database, view, FEEDS)
    assert words.level_counts(whole.levels) == "2 wrong, 3 likely, 2 only unusual"


def test_three_dismissals_lower_a_kind_now_and_later_until_one_is_undone(desk):
    desk.night(*(raised(name, "likely", 100) for name in "abcd"), raised("u", "unusual", 500))
    desk.night(raised("v", "likely", 1, ("amount", "tax")))
    desk.night(raised("w", "likely", 2), feed="other")
    desk.decide("a b", "normal")
    before = desk.levels()
    assert (before[0], desk.why("d")) == (("c", "likely"), None)

    desk.decide("c", "normal")
    assert desk.levels() == [("w", "likely"), ("v", "likely"), ("d", "unusual"), ("u", "unusual")]
    assert desk.why("d") == (
        "Moved down from likely to unusual: of 3 decided cases of its kind"
        " (the amount check on total), 3 were dismissed."
    )
    assert desk.why("u").startswith("Moved down among the unusual cases")
    desk.night(raised("e", "likely", 0.5))
    assert desk.cases()["e"]["level"] == "unusual"

    undo(desk.database, "ann", FEEDS, last_action(desk.database, "ann", FEEDS)["seq"])
    assert desk.levels() == [*before[:-1], ("e", "likely"), before[-1]]


def test_confirmations_raise_a_kind_but_never_to_wrong(desk):
    desk.night(*(raised(f"r{k}", "unusual", 100 - k) for k in range(40)))
    desk.night(raised("x", "likely", 1e6, ("split", "")))
    desk.decide("r0 r1 r2", "anomaly")
    assert desk.levels()[:2] == [("x", "likely"), ("r3", "likely")]
    assert desk.why("r3").startswith("Moved up from unusual to likely")
    decided = desk.cases(status="confirmed")["r2"]
    tier = tier_if_open(desk.database, decided)
    following = queue.neighbour(desk.database, queue.QueueView(), FEEDS, decided["id"], tier=tier)
    assert following == desk.cases()["r3"]["id"]
    desk.decide(" ".join(f"r{k}" for k in range(3, 39)), "anomaly")
    assert desk.levels() == [("r39", "likely"), ("x", "likely")]


def test_a_group_is_one_verdict(desk):
    desk.night(raised("a b c d e", "likely"), raised("f", "likely"))
    desk.decide("a", "normal")
    assert desk.levels() == [("f", "likely")]


@pytest.mark.parametrize(
    ("confirmed", "dismissed", "level", "steps"),
    [
        ({}, {"wrong": 2}, "wrong", 0),
        ({}, {"wrong": 3}, "wrong", -1),
        ({}, {"wrong": 9}, "wrong", -2),
        ({"likely": 1}, {"likely": 3}, "likely", 0),
        ({"likely": 70}, {"likely": 30}, "likely", 0),
        ({"unusual": 20}, {"unusual": 80}, "unusual", 0),
        ({"unusual": 20}, {"unusual": 80}, "likely", 0),
        ({}, {"unusual": 3}, "likely", 0),
        ({"likely": 3}, {}, "unusual", 0),
    ],
)
def test_verdicts_count_against_what_their_level_leads_one_to_expect(
    confirmed, dismissed, level, steps
):
    assert KindVerdicts(Counter(confirmed), Counter(dismissed)).steps(level) == steps


def test_an_open_case_takes_its_newest_reason_and_level_and_a_decided_one_does_not(desk):
    desk.night(raised("a", "unusual", 5), raised("b", "unusual", 5))
    first = desk.cases()["a"]["id"]
    desk.decide("b", "anomaly")
    desk.night(*(raised(name, "wrong", 70, ("duplicate", ""), "Paid twice") for name in "ab"))
    desk.night(raised("a", None, kind=(SAMPLE, ""), reason="Drawn at random"))
    (case,) = desk.cases(q="twice").values()
    newest = case["id"], case["level"], case["kind"], case["headline"], case["stake"]
    assert newest == (first, "wrong", "duplicate", "Paid twice", 70)
    reasons = [row["reason"] for row in queue.case_records(desk.database, "all", FEEDS)]
    assert reasons == ["Paid twice", "Odd"]


def test_a_member_that_is_raised_alone_leaves_its_group_only_for_another_fault(desk):
    year = ("value", "year")
    desk.night(raised("a b c", "unusual", kind=year, reason="new"))
    desk.night(raised("b", "likely", kind=year), raised("c", "likely", 1e6))
    assert [(c["headline"], c["size"], c["level"]) for c in desk.cases().values()] == [
        ("Odd", 1, "likely"),
        ("All new", 2, "unusual"),
    ]


def test_a_group_does_not_join_a_members_case_of_another_kind(desk):
    desk.night(raised("a", "likely", 1e6))
    desk.night(raised("a b c", "unusual", kind=("value", "year")))
    desk.decide("b", "normal")
    assert list(desk.cases()) == ["a"]


@pytest.mark.parametrize(
    ("counts", "line"),
    [
        ((2, 3, 1200), "5 cases to check (2 wrong, 3 likely), and 1,200 only unusual"),
        ((1, 0, 0), "1 case to check (1 wrong, 0 likely)"),
        ((0, 0, 1), "No record looks wrong; 1 case is only unusual"),
    ],
)
def test_a_headline_counts_the_unusual_apart(counts, line):
    assert words.levels_line(dict(zip(LEVEL_NAMES, counts, strict=True))) == line
