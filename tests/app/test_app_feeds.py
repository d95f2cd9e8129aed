"""One queue for all feeds, and a user who is limited to one of them."""

import html
import re
import shutil

import pandas as pd
import pytest

from micad.store import batches, exceptions, queue, users
from micad.store.batches import NightlyBatch
from micad.store.record_kinds import RecordKind
from micad.store.workspace import Workspace

SECRET = "hush"  # in every name and value of the feed that cy must not see


@pytest.fixture(scope="module")
def two_feeds(books, tmp_path_factory, run_stages):
    """Beside the default feed: the same vendors with other ids, a column more, and an incident."""
    folder = tmp_path_factory.mktemp("feeds")
    workspace = Workspace(shutil.copytree(books.folder / "out", folder / "out"))
    table = books.table.assign(payment_id=f"{SECRET}-" + books.table.index.astype(str))
    table = table.assign(amount=table["amount"] + 0.001, hush_grade=table.index % 7 + 1.5)
    table[:800].to_csv(folder / "hush-history.csv", index=False)
    table[800:1700].assign(hush_grade=None).to_csv(folder / "hush-night.csv", index=False)
    for kind, name in (("train", "history"), ("score", "night")):
        run_stages(workspace.root, kind, folder / f"hush-{name}.csv", feed=SECRET, id="payment_id")
    for name, feeds in (("cy", ["default"]), ("hush-boss", [SECRET])):
        users.add_user(workspace, name, "a long enough phrase", feeds)
    with workspace.database(write=True) as database:
        batches.save(database, NightlyBatch(feed=SECRET, key="k", name="hush-late.csv"))
        kind = RecordKind(column="vendor", value="hush money")
        exceptions.add_exception(database, SECRET, "hush-boss", kind, "", None)
        database.do("update cases set assignee = 'hush-boss' where feed = ?", SECRET)
    return workspace.root


@pytest.fixture
def home(two_feeds, tmp_path):
    return Workspace(shutil.copytree(two_feeds, tmp_path / "out"))


@pytest.fixture
def cy(serving, reviewer):
    return reviewer("cy")


def cases_of(home, *feeds):
    with home.database() as database:
        return queue.queue_page(database, queue.QueueView(), list(feeds))


def crawl(user):
    """Follow every link of the app, and return each page's text by its address."""
    pages, waiting, kinds = {}, ["/", "/?q=vendor", "/?column=amount&value=1"], set()
    while waiting:
        path = waiting.pop()
        kind = re.sub(r"\d+|(?<==)[^&]*", "", path)
        if path not in pages and (kind not in kinds or path.startswith("/runs/")):
            kinds.add(kind)
            answer = user.get(path)
            assert answer.status_code == 200, path
            pages[path] = answer.content.decode(errors="replace")
            links = map(html.unescape, re.findall(r'href="(/[^"]*)"', pages[path]))
            waiting += [link for link in links if link.count("&") < 2]
    return pages


def test_one_queue_has_all_feeds_and_can_be_narrowed(home, ann):
    counts = [cases_of(home, feed)[1].count for feed in ("default", SECRET)]
    assert min(counts) > 5
    assert f"<h1>{sum(counts)} open cases" in ann.get("/").text
    assert f"<h1>{counts[1]} open cases" in ann.get("/", params={"feed": SECRET}).text
    assert "'hush_grade'" in html.unescape(ann.get("/").text)
    for path in ("/exceptions", "/trends", "/runs", "/learning", "/check"):
        assert SECRET in ann.get(path).text


def test_no_page_file_or_count_shows_a_limited_user_another_feed(home, cy, books, tmp_path):
    pages = crawl(cy)
    assert {"/trends", "/exceptions", "/learning", "/check"} < pages.keys()
    assert any(path.endswith("findings.csv") for path in pages)
    assert [path for path, text in pages.items() if SECRET in text] == []
    assert "default" not in pages["/"]  # with one feed, the word never shows

    # Counts, money and charts are what they would be with no other feed in the workspace.
    with home.database(write=True) as database:
        for table in ("cases", "runs", "payments", "exceptions", "batches"):
            database.do(f"delete from {table} where feed = ?", SECRET)
    for path in (path for path in pages if not path.startswith("/runs/")):
        assert cy.get(path).text == pages[path], path


def test_a_limited_user_reaches_nothing_of_another_feed_by_its_address(home, cy):
    (case, *_), before = cases_of(home, SECRET)
    (run,) = home.feed(SECRET).runs()
    kind = RecordKind(check="value").model_dump_json()
    paths = [f"/cases/{case['id']}", f"/exceptions/new?case={case['id']}"]
    paths += [f"/runs/{run.name}{file}" for file in ("", "/report.html", "/scores.parquet")]
    paths += [f"/{page}?feed={SECRET}" for page in ("trends", "runs", "learning", "check")]
    paths += ["/exceptions/1", f"/party?feed={SECRET}&name={case['party']}"]
    answers = [cy.get(path) for path in paths]
    answers += [
        cy.get("/exceptions/new", params={"kind": kind, "in_feed": SECRET}),
        cy.act(case, "normal"),
        cy.act(case, "comment", text="seen"),
        cy.send_form("/exceptions", kind=kind, case=case["id"]),
        cy.send_form("/exceptions", kind=kind, in_feed=SECRET),
        cy.send_form("/exceptions/1/revoke"),
        cy.send_form("/exceptions/1/bring-back"),
        cy.send_form("/cases", action="normal", **{f"case-{case['id']}": case["version"]}),
        cy.send_form(f"/models?feed={SECRET}", model="v0001", current="v0001"),
        cy.send_form(f"/renames/forget?feed={SECRET}", written="a"),
        *(cy.send_form(f"/runs/{run.name}/{what}") for what in ("retry", "rename")),
        cy.send_form(f"/learning?feed={SECRET}"),
        cy.put(f"/check?name=a.csv&feed={SECRET}", content=b"a\n1", headers={"X-Token": cy.token}),
    ]
    assert [answer.url for answer in answers if answer.status_code != 404] == []
    for query in ({"feed": SECRET}, {"q": SECRET}, {"run": run.name}, {"assignee": "hush-boss"}):
        assert "<h1>0 open cases" in cy.get("/", params=query).text
    assert run.name not in cy.get(f"/runs/{run.name[:-1]}x").text
    assert cases_of(home, SECRET)[1].count == before.count


def test_a_new_password_opens_no_further_feed(home):
    assert users.add_user(home, "CY", "another long phrase") == ["default"]
    assert users.add_user(home, "cy", "another long phrase", [SECRET]) == [SECRET]
    assert users.add_user(home, "di", "another long phrase") is None


def test_a_file_is_checked_in_the_chosen_feed(home, ann, books):
    table = pd.DataFrame({"a": range(60), "b": range(0, 120, 2)}).to_csv(index=False)
    answer = ann.put(
        f"/check?name=a.csv&feed={SECRET}", content=table, headers={"X-Token": ann.token}
    )
    assert answer.json()["next"].startswith(f"/runs/{home.feed(SECRET).runs()[-1].name}")
