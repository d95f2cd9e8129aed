from contextlib import contextmanager

import pytest

from micad.report.page import render_page
from micad.schemas.cases import RecordValue, Term

LINES = "#queue > tbody > tr:not(.case):visible"


@contextmanager
def opened(browser, folder):
    """Yield the page, and check afterwards that it logged nothing and asked for nothing."""
    page, events, address = browser.new_page(), [], (folder / "report.html").as_uri()
    for name in ("console", "pageerror", "dialog"):
        page.on(name, lambda event: events.append(event))
    page.on("request", lambda request: events.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert events == [address]


def ids(page):
    return page.locator(f"{LINES} button").all_text_contents()


def test_the_queue_sorts_searches_and_opens_a_case(browser, orders):
    queue = orders.summary.queue
    with opened(browser, orders.run.folder) as page:
        assert ids(page) == [case.id for case in queue[:12]]
        assert f"{orders.summary.cases - 18} more cases" in page.inner_text("#cases")
        page.press("#all", "Enter")
        assert page.inner_text(":focus") == queue[12].id
        page.click("th >> text=At stake")
        by_stake = sorted(queue, key=lambda case: -abs(round(case.at_stake or 0, 2)))
        assert ids(page) == [case.id for case in by_stake]
        page.click("#queue th >> text=order")
        assert ids(page) == sorted(case.id for case in queue)

        case = queue[5]
        page.fill("#search", case.id)
        assert ids(page) == [case.id]
        page.press(f"{LINES} button", "Enter")
        assert page.inner_text(".sum .n") == f"{case.score:.1f}"
        assert page.text_content(".scale .hot") == case.suspects[0].text
        assert page.locator(".scroll tr").count() == 7
        assert page.locator(".record dt").all_text_contents() == list(orders.table)
        page.click(LINES)
        assert page.locator(".case").count() == 0


def test_nothing_is_cut_off_on_a_phone(browser, orders):
    with opened(browser, orders.run.folder) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        page.click(f"{LINES} >> nth=0")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        for cell in page.locator(f"{LINES} > .n, #queue > thead th:visible").all():
            assert cell.evaluate("c => c.scrollWidth <= c.clientWidth")
            assert cell.evaluate("c => c.getBoundingClientRect().right") <= 390


def test_print_has_every_case(browser, orders):
    with opened(browser, orders.run.folder) as page:
        page.emulate_media(media="print")
        assert len(ids(page)) == 18


def test_markup_stays_text(browser, hostile):
    with opened(browser, hostile.run.folder) as page:
        assert set(hostile.table["key"][:6]) <= set(ids(page))
        for line in page.locator(LINES).all():
            line.click()
        assert page.locator("img, u, r").count() == 0
        assert page.locator("script").count() == 1
        assert page.title().startswith("<b>.parquet")
        assert "<u>![x](y)</script>" in page.inner_text(".record >> nth=0")


def test_sections_with_nothing_to_say_are_left_out(browser, nights):
    with opened(browser, nights.quiet.run.folder) as page:
        assert page.inner_text("h1").startswith("A quiet batch")
        assert page.locator("#cases, #labels, #rejected, #entities, #trend").count() == 0
    with opened(browser, nights.cents.run.folder) as page:
        assert "'net'" in page.inner_text("header .incidents")
        assert page.locator("#trend rect").count() == 2
        assert "net" in page.inner_text("#drift")


def test_what_was_learnt_is_a_term_and_can_be_negative(browser, orders, tmp_path):
    summary = orders.summary.model_copy(deep=True)
    summary.queue = [case := orders.scored[0].model_copy(deep=True)]
    case.terms.append(Term(name="Learnt from verdicts", kind="learnt", points=-2))
    case.score -= 2
    (tmp_path / "report.html").write_text(render_page(summary))
    with opened(browser, tmp_path) as page:
        page.click(f"{LINES} >> nth=0")
        assert page.inner_text("tr:has-text('Learnt'):has(> td .less) > .n") == "-2.0"
        *terms, score = map(float, page.locator(".evidence .n").all_text_contents())
        assert sum(terms) == pytest.approx(score) == round(case.score, 1)


def test_a_long_queue_of_wide_records_stays_under_5_mb(orders):
    case = orders.scored[0].model_copy(deep=True)
    case.detail.record = [
        RecordValue(name=f"a long name {k}" * 3, text="9" * 60) for k in range(200)
    ]
    queue = [case] * 300 + [case.model_copy(update={"detail": None})] * 4700
    page = render_page(orders.summary.model_copy(update={"queue": queue}))
    assert len(page.encode()) < 5_000_000
    assert page.count(f"<button>{case.id}<") == 5000
