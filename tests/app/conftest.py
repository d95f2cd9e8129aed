"""A workspace with two nights of a synthetic ledger, and the app on a copy of it."""

import html
import itertools
import re
import shutil
import time
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest

from micad import synthetic
from micad.app import server as app
from micad.config.operations import AppSettings
from micad.store import queue, users
from micad.store.address import app_url
from micad.store.workspace import Workspace


@pytest.fixture(scope="session")
def books(tmp_path_factory, run_stages):
    """The second night overlaps the first. It has a misspelt vendor, and markup for an id."""
    folder, (table, faults) = tmp_path_factory.mktemp("books"), synthetic.ledger(2400, 0, 0.02)
    markup = "<script>document.title='run'</script><img src=x onerror=alert(1)>"
    vendor = table["vendor"].mode()[0]
    sound = table.drop(faults.index).loc[1700:].query("vendor == @vendor and amount > 0").index
    table.loc[sound[:6], "vendor"] = vendor.replace("r", "rr", 1)
    table.loc[sound[6], ["payment_id", "amount"]] = markup, 1_010_101.0
    table.loc[sound[7], ["payment_id", "amount"]] = "=1+1", 909_090.0
    parts = {"history": table[:800], "first": table[800:1700], "second": table[1400:]}
    for name, part in parts.items():
        part.to_csv(folder / f"{name}.csv", index=False)
        kind = "train" if name == "history" else "score"
        run_stages(folder / "out", kind, folder / f"{name}.csv", id="payment_id")
    return SimpleNamespace(folder=folder, table=table, vendor=vendor, markup=markup)


@pytest.fixture
def home(books, tmp_path):
    return Workspace(shutil.copytree(books.folder / "out", tmp_path / "out"))


@pytest.fixture
def settings():
    return AppSettings(port=0, upload_megabytes=1)


@pytest.fixture
def serving(home, settings):
    with app.serving(home, None, settings):
        yield app_url(home)


@pytest.fixture
def cases(home):
    """`cases(check="duplicate")`: the queue, from the database."""

    def cases(**view):
        with home.database() as database:
            found = []
            for page in itertools.count(1):
                rows, _ = queue.queue_page(
                    database, queue.QueueView(**view, page=page), ["default"]
                )
                found += rows
                if len(rows) < queue.PAGE:
                    break
            return found

    return cases


@pytest.fixture
def score(home, tmp_path, run_stages):
    def score(table, **options):
        table.to_csv(tmp_path / "night.csv", index=False)
        run = run_stages(home.root, "score", tmp_path / "night.csv", **options)
        return run, pd.read_parquet(run.folder / "scores.parquet")

    return score


class Reviewer(httpx.Client):
    """Somebody who is logged in, and sends forms as their pages would."""

    def __init__(self, home, name):
        super().__init__(base_url=app_url(home), follow_redirects=True, trust_env=False, timeout=60)
        with home.database(write=True) as database:
            token = users.issue_token(database, "link", name)
        page = self.get("/login", params={"token": token})
        self.token = re.search(r'name="token" value="(\w+)"', page.text)[1]

    def send_form(self, path, **form):
        return self.post(path, data={"token": self.token, **form})

    def act(self, case, action, record=None, **form):
        """Press a button on the page of a case as it is now, or of its `record`."""
        path = f"/cases/{case['id']}" + (f"?record={record}" if record else "")
        form.setdefault("version", self.fields(path).get("version", 0))
        return self.send_form(path, action=action, **form)

    def fields(self, path):
        """The hidden fields of a page's forms, and its buttons that have a value."""
        found = re.findall(
            r'<(?:input type="hidden"|button) name="(\w+)" value="([^"]*)"', self.get(path).text
        )
        return {name: html.unescape(value) for name, value in found}

    def when_done(self, path):
        """The text of a page, once the work that it watches has ended."""
        deadline = time.monotonic() + 120
        while "data-poll" in (text := self.get(path).text):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return text

    def drop(self, name, content, **query):
        """The answer to a file that is dropped on the page."""
        headers = {"X-Token": self.token}
        return self.put(
            "/check", params={"name": name, **query}, content=content, headers=headers
        ).json()

    def undo(self):
        return self.send_form("/undo", event=self.fields("/")["event"])


@pytest.fixture
def log_in():
    """`log_in(workspace, name)`, for a test that serves workspaces of its own."""
    return Reviewer


@pytest.fixture
def reviewer(home):
    with ExitStack() as stack:

        def reviewer(name):
            stack.callback((client := Reviewer(home, name)).close)
            return client

        yield reviewer


@pytest.fixture
def ann(serving, reviewer):
    return reviewer("ann")
