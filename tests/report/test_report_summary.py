import html
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from micad.config import parse_settings
from micad.model_files import load_model
from micad.ranking.alarms import among_flags, false_alarms
from micad.report import charts, words
from micad.report.page import render_page
from micad.report.terminal import case_lines, summary_lines
from micad.schemas.recipe import HELD_OUT
from micad.schemas.summary import Alarms
from micad.scoring import tally
from micad.store.ids import id_texts
from micad.store.records import pick


def metrics(run):
    return json.loads((run.folder / "metrics.json").read_text(), parse_constant=pytest.fail)


def test_metrics_count_rows_and_describe_columns(orders):
    found, flagged = metrics(orders.run), int(orders.scores["flagged"].sum())
    assert found["rows"] == {
        "read": 1000,
        "scored": 999,
        "unchanged": 0,
        "changed": 0,
        "rejected": 1,
        "flagged": flagged,
        "cleared": 0,
    }
    kinds = {name: (each["kind"], each["role"]) for name, each in found["columns"].items()}
    assert kinds["order"] == ("id", "id")
    assert kinds["day"] == ("date", "variable")
    assert kinds["fraud"][1] == "label"
    assert found["incidents"] == []
    assert found["variables"]["product"]["accuracy"] > 0.9
    assert sum(found["flags_by_variable"].values()) == flagged
    assert sum(group["records"] for group in found["peer_groups"]) == 999


def test_detectors_are_measured_on_the_labelled_records_alone(orders):
    found, known = metrics(orders.run)["detectors"], orders.scores.loc[:899]
    assert list(found) == ["score", "micad_score", "peer_score", "boxplot_score"]
    for name, each in found.items():
        assert each["auroc"] == pytest.approx(roc_auc_score(known.index < 20, known[name]))
        assert np.sum(each["confusion"]) == 899
    assert found["score"]["confusion"][0][0] == known["flagged"].loc[:19].sum()


def measure(run, budget, change=lambda model: model):
    model, keys = (
        change(load_model(run.model_folder())),
        pd.read_parquet(run.work / "keys.parquet")[:999],
    )
    both = pd.read_parquet(run.folder / "scores.parquet"), keys.assign(verdict_key=keys["key"])
    first, rest = (
        tally.Tally(model.fitted.ranker, "0", *(table[rows] for table in both))
        for rows in (slice(500), slice(500, None))
    )
    return first.merge(rest).measure(model, parse_settings(run.manifest.settings).metrics, budget)


def test_very_many_labels_are_sampled_and_the_report_says_so(orders, monkeypatch):
    monkeypatch.setattr(tally, "_MOST_LABELLED", 300)
    found = measure(orders.run, 90)
    assert found.measured == pytest.approx(300, abs=50)
    assert found.budget == 30
    assert "drawn at random from 899" in words.labels_line(found)


def test_the_queue_keeps_the_rankers_order_and_levels_and_terms_add_up(orders):
    ranked = pd.read_parquet(orders.run.work / "cases.parquet")
    listed = [[case.row, case.level] for case in orders.summary.queue]
    assert listed == ranked[["row", "level"]][:18].to_numpy().tolist()
    assert +Counter(metrics(orders.run)["levels"]) == Counter(ranked["level"])
    queue = [case for case in orders.summary.queue if case.row != 30]
    histogram = orders.summary.histogram
    for case in queue:
        assert case.score == orders.scores["score"][case.row]
        assert sum(term.points for term in case.terms) == pytest.approx(case.score)
        assert case.id == orders.table["order"][case.row]
    assert sum(histogram.counts) == 999
    assert sum(histogram.counts[histogram.below :]) == orders.summary.rows.flagged


def test_what_a_total_misses_its_parts_by_is_at_stake(orders):
    table, blamed = orders.table, {case.top_variable for case in orders.summary.queue}
    assert {"total", "net"} <= blamed
    for case in (case for case in orders.summary.queue if case.row < 20):
        gap = table["total"][case.row] - table["net"][case.row] - table["post"][case.row]
        assert case.at_stake == pytest.approx(gap, abs=0.02)


def test_comparables_are_alike_and_never_the_record_itself(orders):
    alike = []
    for case in orders.scored:
        table = pd.DataFrame(case.detail.comparables, columns=case.detail.compared)
        assert len(table) == 6
        assert table["order"].tolist().count(case.id) == 1
        alike += list(table["product"][1:] == table["product"][0])
    assert np.mean(alike) > 0.8


def test_a_quiet_night_says_so(nights):
    lines = summary_lines(nights.quiet.summary, nights.quiet.run.folder)
    assert lines[0].startswith("Each record is")
    assert "healthy" in lines[1]
    assert lines[2].startswith("A quiet batch")
    assert metrics(nights.quiet.run)["roles"].keys() >= {"record", "document", "materiality"}
    assert lines[-1] == f"Report: {nights.quiet.run.folder / 'report.html'}"
    assert "detectors" not in metrics(nights.quiet.run)


def test_an_incident_comes_first_and_its_column_is_left_out(nights):
    found = metrics(nights.cents.run)
    assert [each["column"] for each in found["incidents"]] == ["net"]
    assert found["columns"]["net"]["role"] == "left out"
    first = summary_lines(nights.cents.summary, nights.cents.run.folder)[0]
    assert first.startswith("FEED INCIDENT: 'net'")
    assert [night.incidents for night in nights.cents.summary.trend] == [0, 1]


def test_the_terminal_gets_no_control_character(hostile):
    summary = hostile.summary.model_copy()
    summary.queue = [case for case in summary.queue if case.row == 3]
    lines = summary_lines(summary, hostile.run.folder)
    assert all(line.isprintable() for line in lines)
    assert "[bold]x|y?[31m" in "".join(lines)


def test_the_classic_method_is_reported_too(orders, run_stages, tmp_path):
    source = orders.run.manifest.sources[0]
    run = run_stages(tmp_path, "run", source, method="classic", id="order", ignore=["fraud"])
    queue = run.summary().queue
    assert queue
    assert all(sum(t.points for t in case.terms) == pytest.approx(case.score) for case in queue)


def test_a_small_batch_expects_no_more_false_alarms_than_it_has_flags(nights, orders):
    for summary in (nights.quiet.summary, nights.cents.summary, orders.summary):
        assert summary.false_alarms.low <= summary.false_alarms.high <= summary.rows.flagged


def test_the_page_and_the_terminal_say_what_was_taken_and_left_out(orders):
    choices = {"sheet": "Data", "passed_over": ["Notes"], "filled_down": ["vendor"]}
    summary = orders.summary.model_copy(update={"sources": {"in/b.xlsx": choices}})
    for text in (
        html.unescape(render_page(summary)),
        "\n".join(summary_lines(summary, orders.out)),
    ):
        assert "'total' as the amount" in text
        assert "b.xlsx: read sheet 'Data'; passed over Notes; filled the blanks of vendor" in text
        assert "Rows not scored: 1 ('units' is below the minimum" in text


@pytest.mark.parametrize("seed", range(20))
def test_a_history_stays_inside_its_chart(seed):
    random = np.random.default_rng(seed)
    signs = random.choice([[0], [1], [-1], [-1, 0, 1]][seed % 4], random.integers(2, 9))
    amounts = signs * 10 ** random.normal(2, seed % 5, len(signs))
    points = [(f"2025-01-{random.integers(1, 4):02}", each) for each in amounts.tolist()]
    for dot in charts.history_chart("", points[1:], points[0]).dots:
        assert charts.LEFT <= dot.x <= charts.RIGHT and charts.TOP <= dot.y <= charts.BOTTOM


def test_false_alarms_are_bracketed():
    sound = np.random.default_rng(0).exponential(1, 100_000)
    known = np.sort(np.append(sound, np.repeat([10.0, 50.0], 250)))
    found = false_alarms(known, 6.0, 0.01, len(known))
    assert found.low == pytest.approx((sound > 6).sum(), rel=0.25)
    assert found.high == pytest.approx((sound > 6).sum() + 250, abs=1)
    assert false_alarms(known, 6.0, 0.001, 1000).high == pytest.approx(1)


def test_any_flag_that_is_only_unusual_may_be_a_false_alarm():
    expected = Alarms(low=20, high=47)
    assert among_flags(expected, 2744, unusual=2700, likely=40) == Alarms(low=20, high=2700)
    assert among_flags(expected, 300, unusual=0, likely=100) == expected
    assert among_flags(expected, 30, unusual=0, likely=0) == Alarms(low=0, high=30)


def test_no_batch_with_a_wrong_case_is_quiet(nights):
    levels = {"wrong": 1, "likely": 0, "unusual": 0}
    summary = nights.quiet.summary.model_copy(update={"levels": levels})
    assert words.headline(summary).startswith("1 case to check")


def test_the_terminal_and_explain_give_the_level(orders):
    first = orders.scored[0]
    lines = summary_lines(orders.summary, orders.run.folder)
    assert [first.level, first.name] in [line.split()[:2] for line in lines]
    assert any(
        line.startswith(f"Level: {first.level}") for line in case_lines(first, orders.summary)
    )


def test_equal_payments_are_one_larger_dot():
    others = [("2025-01-01", 5.0)] * 3 + [("2025-01-02", 5.0)]
    thrice, once, _ = charts.history_chart("", others, ("2025-01-03", 50.0)).dots
    assert thrice.width > once.width and thrice.title == "2025-01-01: 5.00, 3 times"


def test_picking_spans_parts_and_keeps_long_ids(tmp_path):
    ids = pd.array([None if k == 9 else 2**62 + k for k in range(50)], dtype="Int64")
    pd.DataFrame({"row": range(50), "id": ids}).to_parquet(tmp_path / "t", row_group_size=20)
    found = pick(tmp_path / "t", "row", [49, 9, 0, 20])
    assert found["id"].tolist() == [2**62, pd.NA, 2**62 + 20, 2**62 + 49]
    assert id_texts(found["id"]).to_pylist()[1:3] == ["", str(2**62 + 20)]
    (tmp_path / "work").mkdir()
    found[::2].to_parquet(tmp_path / "work/listed_t", index=False)
    assert pick(tmp_path / "t", "row", [49, 9, 0, 20]).equals(found)


def test_a_model_gets_no_credit_for_verdicts_that_it_learnt_from(orders):
    keys = pd.read_parquet(orders.run.work / "keys.parquet")["key"].to_numpy()[:20]
    verdicts = pd.DataFrame({HELD_OUT: -1.0}, keys)

    def learnt(model):
        return replace(model, recipe=replace(model.recipe, verdicts=verdicts))

    found = measure(orders.run, 18, learnt).detectors["score"]
    assert (found["auroc"], found["recall"]) == (0, 0)
