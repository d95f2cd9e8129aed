"""Whatever files two feeds are sent, and whatever befalls their nights, nothing is lost."""

import os
import shutil
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from unittest.mock import patch

import pandas as pd
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from micad import InputError
from micad.feedback.intake import take_in
from micad.flows.local import run_here
from micad.nights import retention
from micad.nights.night import Night
from micad.nights.outcomes import night_state
from micad.store import history, queue
from micad.store.workspace import Workspace
from micad.synthetic import ledger

FEEDS = ["north", "south"]
SETTINGS = "[nightly]\nsettle_seconds = 0\n" + "".join(
    f"[feeds.{name}.nightly]\ninbox = '{name}'\n" for name in FEEDS
)
TRAINED, A_DAY = 600, 40
TABLE = ledger(1800, fault_share=0)[0].set_index("payment_id", drop=False).assign(note="none")
# These are large and paid once, so that they are sure to be found where they are wrong or repeated.
PLAIN = TABLE.index[~TABLE.duplicated("amount", keep=False) & (TABLE["amount"] > 1000)]


class Source:
    """One feed's books, and what micad has been sent of them."""

    def __init__(self):
        self.table = TABLE[:TRAINED].copy()
        self.days = 0
        self.sent = {}  # by id: each version that was sent, as (amount, note)
        self.last_file = self.table[:0]
        self.copies = set()
        self.copied = set()
        self.waits = False

    def next_day(self):
        start = TRAINED + self.days * A_DAY
        self.table = pd.concat([self.table, TABLE[start : start + A_DAY]])
        self.days += 1

    def is_wrong(self, id):
        return id in TABLE.index and self.table.at[id, "amount"] != TABLE.at[id, "amount"]


def test_each_version_is_judged_once_and_no_case_verdict_or_payment_is_lost(
    tmp_path_factory, run_stages, killed_at, monkeypatch
):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    start = tmp_path_factory.mktemp("start")
    (start / "micad.toml").write_text(SETTINGS)
    TABLE[:TRAINED].to_csv(start / "past.csv", index=False)
    for name in FEEDS:
        (start / name).mkdir()
        run_stages(
            start / "out",
            "train",
            start / "past.csv",
            feed=name,
            columns={"note": {"kind": "text"}},
        )
    feeds, choices = st.sampled_from(["north", "north", "south"]), st.integers(0, 10**6)

    class Nights(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = shutil.copytree(start, tmp_path_factory.mktemp("at") / "project")
            self.workspace = Workspace(self.folder / "out")
            self.sources = {name: Source() for name in FEEDS}
            self.judged = {}  # by run: its feed, and the versions that it has judged
            self.cases, self.verdicts = set(), set()

        @rule(
            feed=feeds,
            extract=st.sampled_from(["news", "rolling", "full"]),
            edits=st.lists(
                st.tuples(st.sampled_from(["overpay", "mend", "update", "repeat"]), choices),
                max_size=4,
            ),
            killed_at_write=st.none() | st.integers(0, 70),
        )
        def a_day(self, feed, extract, edits, killed_at_write):
            source = self.sources[feed]
            if source.waits:  # or its file would be overwritten unread
                self.night(feed)
            before = source.table
            source.next_day()
            for edit, choice in edits:
                self.edit(source, edit, choice)
            is_news = (source.table != before.reindex(source.table.index)).any(axis=1)
            back = {"news": 0, "rolling": 2 * A_DAY, "full": len(source.table)}[extract]
            file = source.table[is_news | source.table.index.isin(source.table[::-1][:back].index)]
            file.to_csv(self.folder / feed / "export.csv", index=False)
            source.last_file, source.waits = file, True
            for id, *version in file[["payment_id", "amount", "note"]].to_numpy():
                versions = source.sent.setdefault(id, [])
                versions += [tuple(version)] * (versions[-1:] != [tuple(version)])
            if killed_at_write is None:
                self.night(feed)
            else:
                with killed_at(killed_at_write):
                    self.night(feed)

        def edit(self, source, edit, choice):
            free = PLAIN.intersection(source.table.index).difference(list(source.copied))
            wrong = [id for id in free if source.is_wrong(id)]
            sound = free.difference(wrong)
            if edit == "overpay":
                source.table.loc[sound[choice % len(sound)], "amount"] *= 1000
            elif edit == "mend" and wrong:
                id = wrong[choice % len(wrong)]
                source.table.loc[id, "amount"] = TABLE.at[id, "amount"]
            elif edit == "update":
                ids = [*wrong, *source.copied, *source.copies, free[choice % len(free)]]
                source.table.loc[sorted(ids)[choice % len(ids)], "note"] = f"day {source.days}"
            elif edit == "repeat":
                id, today = sound[-1 - choice % 30], source.table["paid_on"].max()
                copy = source.table.loc[[id]].assign(payment_id=f"X{id}", paid_on=today)
                source.table = pd.concat([source.table, copy.set_index("payment_id", drop=False)])
                source.copied.add(id)
                source.copies.add(f"X{id}")

        @rule(feed=feeds, step=st.integers(2, 3))
        def a_partial_copy(self, feed, step):
            source = self.sources[feed]
            if len(source.last_file):
                self.night(feed)
                source.last_file[::step].to_csv(self.folder / feed / "export.csv", index=False)
                self.night(feed)

        @rule(feed=feeds)
        def night(self, feed):
            night = Night(self.workspace.feed(feed), None, self.folder)
            for run in night.due_runs():
                run_here(run)
            assert night_state(night.outcomes()).is_green
            source = self.sources[feed]
            source.waits = False
            self.note_what_was_judged()
            judged = Counter(one for of, some in self.judged.values() if of == feed for one in some)
            assert judged == Counter((id, *one) for id, all in source.sent.items() for one in all)

            statuses = self.listed(feed).groupby("record_id")["status"].agg(list)
            for id in source.copies:
                assert statuses[id] in (["open"], ["confirmed"], ["dismissed"])
            assert (
                not self.listed(feed)
                .query("check == 'duplicate'")["record_id"]
                .isin(source.copied)
                .any()
            )
            for id, versions in source.sent.items():
                if (feed, id, "normal") in self.verdicts:
                    continue  # which no version mends, and which a new amount raises anew
                if source.is_wrong(id):
                    assert len([one for one in statuses[id] if one != "mended"]) == 1
                elif len({amount for amount, _ in versions}) > 1:
                    assert "mended" in statuses[id]

        @rule(feed=feeds, choice=choices, verdict=st.sampled_from(["anomaly", "normal"]))
        def decide(self, feed, choice, verdict):
            self.night(feed)
            ids = self.listed(feed).query("status == 'open'")["record_id"].tolist()
            if ids:
                id = ids[choice % len(ids)]
                (self.folder / "v.csv").write_text(f"payment_id,verdict\n{id},{verdict}\n")
                if len(
                    take_in(self.workspace.feed(feed), self.folder / "v.csv", again=True).stored
                ):
                    self.verdicts.add((feed, id, verdict))

        @rule(feed=feeds)
        def retrain(self, feed):
            with suppress(InputError):  # too few records yet
                run = run_stages(self.workspace.root, "retrain", feed=feed)
                self.workspace.feed(feed).make_current(run.manifest.published)

        @precondition(lambda self: self.judged)
        @rule(feed=feeds)
        def prune_the_runs(self, feed):
            """A year on, the runs without open cases go. The extracts still hold their records."""

            class Later(datetime):
                @classmethod
                def now(cls, zone):
                    return datetime.now(zone) + timedelta(365)

            self.note_what_was_judged()
            with self.workspace.database() as database:
                recently = dict.fromkeys(history.last_seen(database, feed), "9999")
            with (
                patch.object(retention, "datetime", Later),
                patch.object(history, "last_seen", lambda *_: recently),
            ):
                retention.Expired(self.workspace.feed(feed), 30).remove()

        @invariant()
        def no_case_or_verdict_goes(self):
            listed = pd.concat(map(self.listed, FEEDS))
            cases = set(zip(listed["feed"], listed["record_id"], strict=True))
            assert self.cases <= cases
            self.cases = cases
            for feed, id, verdict in self.verdicts:
                its = listed["status"][(listed["feed"] == feed) & (listed["record_id"] == id)]
                kept = ["confirmed", "mended"] if verdict == "anomaly" else ["dismissed"]
                assert its.isin(kept).any()

        def listed(self, feed):
            with self.workspace.database() as database:
                rows = queue.case_records(database, "all", [feed])
            return pd.DataFrame(rows, columns=queue.CASE_RECORD_COLUMNS)

        def note_what_was_judged(self):
            for run in self.workspace.runs():
                if run.state == "completed" and run.name not in self.judged:
                    rows = pd.read_parquet(run.folder / "scores.parquet")["row"]
                    records = pd.read_parquet(run.work / "records.parquet").set_index("__row__")
                    versions = records.loc[rows, ["payment_id", "amount", "note"]].to_numpy()
                    self.judged[run.name] = run.feed.name, list(map(tuple, versions))

        def teardown(self):
            for feed in FEEDS:
                self.night(feed)
            shutil.rmtree(self.folder)

    quick = settings(
        max_examples=int(os.environ.get("MICAD_EXAMPLES", 6)),
        stateful_step_count=14,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Nights, settings=quick)
