import html
import re

import pytest

from micad.report.artifacts import may_share, run_artifacts, training_artifacts


def shown(finished, *, values):
    found = run_artifacts(finished.summary, finished.run.folder, values=values)
    return {key: html.unescape(text) for key, text in found.items()}


@pytest.mark.parametrize(
    ("url", "local"),
    [
        (None, True),
        ("http://127.0.0.1:4200/api", True),
        ("http://localhost:4200/api", True),
        ("http://[::1]:4200/api", True),
        ("https://prefect.example/api", False),
        ("http://127.0.0.1.example/api", False),
        ("http://localhost@prefect.example/api", False),
        ("http://192.0.2.1/api", False),
    ],
)
def test_values_go_only_to_this_machine_unless_allowed(url, local):
    assert may_share(url, False) == local
    assert may_share(url, True)


def test_artifacts_tell_what_the_summary_does(orders):
    found = shown(orders, values=True)
    assert list(found) == ["summary", "top-cases", "variable-quality", "detectors"]
    assert f"| 1,000 | 1 | 999 | {orders.summary.rows.flagged} |" in found["summary"]
    assert all(case.reason in found["top-cases"] for case in orders.summary.queue)


def test_another_machine_gets_ids_and_names_but_no_value(orders):
    text = "\n".join(shown(orders, values=False).values())
    assert not re.search("twine|canvas|lantern|several|expected|At stake|off by", text)
    for case in orders.summary.queue:
        assert f"| {case.id} | {case.score:.1f} | {case.top_variable} |\n" in text
    for case in orders.scored:
        assert f" {case.suspects[0].text} " not in text.replace(f" {case.score:.1f} ", "")


def test_another_machine_gets_the_public_form_of_an_incident(nights):
    (incident,) = nights.cents.summary.incidents
    assert incident.message != incident.public
    assert incident.message in shown(nights.cents, values=True)["summary"]
    assert incident.public in shown(nights.cents, values=False)["summary"]
    assert incident.message not in shown(nights.cents, values=False)["summary"]


def test_markup_is_escaped(hostile):
    found = run_artifacts(hostile.summary, hostile.run.folder, values=True)
    assert not re.search(r"[<>\[\]\x1b]|://", "".join(found.values()))
    assert len({line.count("|") for line in found["top-cases"].splitlines()} - {0}) == 1
    assert hostile.table["key"][0] in html.unescape(found["top-cases"])


def test_a_retraining_shows_its_comparison(orders):
    compared = {"records": 1200, "before": 0.5, "after": 0.25}
    found = training_artifacts("Stored.", orders.summary.variables, compared, values=True)
    assert "1,200 held-back records: 0.500 before, 0.250 after" in found["model"]
    assert "| product |" in found["model"]
