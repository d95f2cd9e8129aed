"""A case's status follows the exceptions in force, and a preview says what one would hide."""

import json
import re

from micad.feedback.kinds import adopt_dismissed_kinds, suggest_exceptions
from micad.store.exceptions import effect_of
from micad.store.record_kinds import RecordKind

DUPLICATES = '{"check": "duplicate"}'


def end(home, id):
    with home.database(write=True) as database:
        database.update("exceptions", id, until="2020-01-01")


def test_a_confirmed_record_with_two_findings_counts_in_the_preview(home, ann, books, cases, score):
    night = books.table[:40].assign(payment_id=[f"N{n}" for n in range(40)])
    night = night.assign(invoice_no=night["invoice_no"] + "77", amount=night["amount"] + 0.07)
    night.loc[3, ["amount", "bank_account"]] = 3_850_000, "00112233"
    score(night)
    (case,) = cases(q="3850000")
    with home.database() as database:
        faults = database.value("select faults from records where case_id = ?", case["id"])
    assert len({variable for _, variable in json.loads(faults)}) > 1
    kind = RecordKind(check="value", variable="amount")

    ann.send_form("/exceptions", kind=kind.model_dump_json())
    assert case["id"] in [each["id"] for each in cases()]  # its other finding stands
    ann.act(case, "anomaly")
    with home.database() as database:
        assert effect_of(database, "default", kind)["example"] == case["id"]


def test_the_preview_counts_the_cases_that_then_leave(ann, cases):
    case, before = cases(q="909090")[0], len(cases())
    page = ann.get(f"/exceptions/new?case={case['id']}").text
    offers = re.findall(r'name="kind" value="([^"]*)".*?class="open">(\d+)<', page, re.S)
    assert len(offers) > 2
    for kind, count in offers:
        ann.send_form("/exceptions", kind=kind.replace("&#34;", '"'))
        assert before - len(cases()) == int(count) > 0
        ann.undo()


def test_a_preview_that_missed_a_confirmation_is_refused_and_keeps_its_fields(ann, cases):
    ann.act(cases(check="duplicate")[0], "anomaly")
    form = {"kind": DUPLICATES, f"confirmed {DUPLICATES}": "0", "until": "2999-01-01"}
    answer = ann.send_form("/exceptions", **form, page=f"/exceptions/new?kind={DUPLICATES}")
    assert answer.status_code == 409 and 'value="2999-01-01"' in answer.text
    assert not cases(status="excepted")


def test_a_case_stays_out_until_the_last_exception_on_it_is_gone(home, ann, cases):
    case = cases(check="duplicate")[0]

    def is_open():
        ann.get("/")
        return case["id"] in [each["id"] for each in cases()]

    ann.send_form("/exceptions", kind=DUPLICATES)
    ann.send_form("/exceptions", kind=json.dumps({"column": "vendor", "value": case["party"]}))
    ann.send_form("/exceptions/1/revoke")
    assert not is_open() and cases(check="duplicate")
    end(home, 2)
    assert is_open()
    ann.undo()  # the revoking
    assert not is_open()
    ann.act(case, "reopen")
    assert is_open()


def test_a_kind_is_suggested_again_once_its_exception_has_ended(home, ann, cases, monkeypatch):
    vendor = cases(q="909090")[0]["party"]
    for case in cases(party=vendor, leading="amount"):
        ann.act(case, "normal")

    def suggested():
        with home.database() as database:
            return [hint.kind for hint in suggest_exceptions(database, "default", fewest=2)]

    kind = next(kind for kind in suggested() if kind.value == vendor)
    ann.send_form("/exceptions", kind=kind.model_dump_json(), until="2999-01-01")
    assert kind not in suggested()
    end(home, 1)
    assert kind in suggested()
    monkeypatch.setattr("micad.feedback.kinds.LEARNT_FROM", 2)
    with home.database(write=True) as database:  # what was for a time is not made permanent
        assert kind.words() not in adopt_dismissed_kinds(database, "default")
