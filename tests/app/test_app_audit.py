"""Named tests in the app: their hits, a case made of one, the sample, and the working papers."""

import io
import re

import openpyxl

from micad.flows.local import run_here


def test_a_hit_becomes_a_case_once_and_stays_one(serving, home, reviewer, cases):
    ann, run = reviewer("ann"), home.runs()[-1]
    before, path = len(cases()), f"/runs/{run.name}/tests/3"
    assert "Largest items" in ann.get(f"/runs/{run.name}/tests").text
    hits = ann.get(path).text
    assert "<script>document" not in hits and "&lt;script&gt;" in hits
    assert len(cases()) == before

    places = re.findall(r'name="record" value="(\d+)"', hits)
    for place in (places[0], places[0], places[-1]):
        page = ann.send_form(path, record=place)
        assert "A hit of the test “Largest items”" in page.text and "made it a case" in page.text
    chosen = cases(check="test")
    assert len(chosen) == 2 == len(cases()) - before
    assert ann.send_form(path, record=10**6).status_code == 400

    run.manifest.stages.pop("report")
    run.save(state="pending")
    run_here(run)
    assert len(cases(check="test")) == 2
    ann.act(chosen[0], "anomaly")
    assert "confirmed" in ann.get(path).text


def test_the_sample_gets_its_bound_through_its_cases(serving, home, reviewer):
    ann, run = reviewer("ann"), home.runs()[-1]
    path = f"/runs/{run.name}/sample"
    assert "Once each record has a verdict" in ann.send_form(path).text
    pages = ann.get(path).text + ann.get(f"{path}?page=2").text
    for id in set(re.findall(r'href="/cases/(\d+)"', pages)):
        ann.act({"id": id}, "normal")
    assert "Projected overstatement" in ann.get(path).text

    answer = ann.get(f"/runs/{run.name}/audit.xlsx", params={"first": "", "last": ""})
    book = openpyxl.load_workbook(io.BytesIO(answer.content))
    assert book["Summary"]["B2"].value == 1000
    assert {"made it a case", "dismissed"} <= {row[3] for row in book["Actions"].values}
