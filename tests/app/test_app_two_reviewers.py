"""Whatever two reviewers and the nights do, each case is what the actions that stand make it."""

import json
import os
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from micad.app import server as app
from micad.app.jobs import Jobs
from micad.config.operations import AppSettings
from micad.runs.resuming import reopen_run
from micad.store.corrections import corrections_in_cases
from micad.store.workspace import Workspace

BUTTONS = ["anomaly", "normal", "correct", "reopen", "withdraw", "follow", "assign", "comment"]
users, choices = st.sampled_from(["ann", "bo"]), st.integers(0, 10**6)


@dataclass
class Action:
    """What a user has set, by (`verdict` or `amount`, record) or (anything else, case or id)."""

    user: str
    sets: dict = field(default_factory=dict)
    is_undone: bool = False


def test_cases_follow_from_the_actions_that_stand(
    books, tmp_path_factory, log_in, run_stages, finish, monkeypatch
):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    vendors = [books.vendor, books.vendor.replace("r", "rr", 1)]

    class Morning(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = tmp_path_factory.mktemp("morning")
            self.home = Workspace(shutil.copytree(books.folder / "out", self.folder / "out"))
            self.stack = ExitStack()
            self.stack.enter_context(app.serving(self.home, None, AppSettings(port=0)))
            self.clients = {name: log_in(self.home, name) for name in ("ann", "bo")}
            for client in self.clients.values():
                self.stack.callback(client.close)
            monkeypatch.setattr(Jobs, "start", self.redo_at_once)
            self.log, self.pages, self.ended, self.nights = [], {}, set(), 0
            self.exceptions = {}  # by id: its vendor, and its place in the log

        def redo_at_once(self, command, run, option):
            finish(reopen_run(self.home.run(run), "micad"))

        def standing(self, *subject, after=0):
            """The value that the last action to stand has set, or None."""
            actions = [a for a in self.log[after:] if subject in a.sets and not a.is_undone]
            return actions[-1].sets[subject] if actions else None

        def cases(self):
            """The records of each case of the two vendors: few, so that the users meet."""
            with self.home.database() as database:
                records = database.rows(
                    "select records.*, record, cases.status, assignee, version, cases.confirmed,"
                    " too_low from records join evidence using (id)"
                    " join cases on cases.id = case_id"
                    " where party in (?, ?) and counts and raised_level not null order by id",
                    *vendors,
                )
            cases = {}
            for record in records:
                cases.setdefault(record["case_id"], []).append(record)
            return cases

        @rule(user=users, choice=choices, alone=st.booleans())
        def open_a_page(self, user, choice, alone):
            cases = list(self.cases().values())
            records = max(cases, key=len) if choice % 2 else cases[choice // 2 % len(cases)]
            record = records[choice % len(records)]["id"] if alone else None
            path = f"/cases/{records[0]['case_id']}" + (f"?record={record}" if alone else "")
            fields = self.clients[user].fields(path)
            self.pages[user] = path, fields, records[0]["case_id"], record, len(self.log)

        @rule(user=users, button=st.sampled_from(BUTTONS), choice=choices, alone=st.booleans())
        def press(self, user, button, choice, alone):
            if user not in self.pages:
                self.open_a_page(user, choice, alone)
            path, fields, case, record, seen = self.pages.pop(user)
            records = self.cases().get(case)
            if records is None:  # a run that was redone has taken it back
                return
            in_view = [each["id"] for each in records if record in (None, each["id"])]
            targets = [id for id in in_view if not self.standing("verdict", id)] or in_view
            amount, name = f"{choice}.25", f"user {len(self.log)}"
            form, sets = {
                "anomaly": ({}, {("verdict", id): "anomaly" for id in targets}),
                "normal": ({}, self.taking_back(targets, "normal")),
                "reopen": ({}, self.taking_back(in_view, None) | {("reopened", case): True}),
                "correct": (
                    {"variable": "amount", "value": amount},
                    {("verdict", targets[0]): "anomaly", ("amount", targets[0]): amount},
                ),
                "withdraw": ({"action": "", "withdraw": "amount"}, {("amount", targets[0]): None}),
                "follow": ({}, {("follow", case): not self.standing("follow", case)}),
                "assign": ({"assignee": name}, {("assignee", case): name}),
                "comment": ({"text": name}, {}),
            }[button]
            answer = self.clients[user].send_form(path, **fields | {"action": button} | form)
            is_current = int(fields["version"]) == records[0]["version"]
            assert answer.status_code == (200 if is_current else 409)
            if any(("touched", case) in action.sets for action in self.log[seen:]):
                assert not is_current
            if is_current:
                self.log.append(Action(user, sets | {("touched", case): True}))

        def taking_back(self, records, verdict):
            sets = {("verdict", id): verdict for id in records}
            return sets | {("amount", id): None for id in records}

        @rule(user=users, verdict=st.sampled_from(["anomaly", "normal"]), choice=choices)
        def decide_several(self, user, verdict, choice):
            cases = list(self.cases().values())[choice % 3 :: 3]
            ticks, sets = {}, {}
            for records in cases:
                ticks[f"case-{records[0]['case_id']}"] = records[0]["version"]
                ids = [record["id"] for record in records]
                targets = [id for id in ids if not self.standing("verdict", id)] or ids
                sets |= {("verdict", id): verdict for id in targets}
                sets |= self.taking_back(targets, verdict) if verdict == "normal" else {}
            assert self.clients[user].send_form("/cases", action=verdict, **ticks).is_success
            self.log.append(Action(user, sets))

        @rule(user=users)
        def undo(self, user):
            own = [action for action in self.log if action.user == user and not action.is_undone]
            if not own:
                assert "event" not in self.clients[user].fields("/")
                return
            assert self.clients[user].undo().is_success
            own[-1].is_undone = True

        def in_force(self):
            return {
                id: exception
                for id, exception in self.exceptions.items()
                if self.standing("made", id) and not self.standing("revoked", id)
                if id not in self.ended
            }

        @rule(user=users, vendor=st.sampled_from(vendors), check=st.sampled_from([None, "value"]))
        def make_an_exception(self, user, vendor, check):
            kind = json.dumps({"column": "vendor", "value": vendor, "check": check})
            is_new = (vendor, check) not in [each[:2] for each in self.in_force().values()]
            assert self.clients[user].send_form("/exceptions", kind=kind).is_success == is_new
            if is_new:
                id = len(self.exceptions) + 1
                self.exceptions[id] = vendor, check, len(self.log)
                self.log.append(Action(user, {("made", id): True}))

        @rule(user=users, choice=choices, by_its_date=st.booleans())
        def end_an_exception(self, user, choice, by_its_date):
            if ids := list(self.in_force()):
                id = ids[choice % len(ids)]
                if by_its_date:
                    with self.home.database(write=True) as database:
                        database.update("exceptions", id, until="2020-01-01")
                    self.ended.add(id)
                    self.clients[user].get("/")
                else:
                    assert self.clients[user].send_form(f"/exceptions/{id}/revoke").is_success
                    self.log.append(Action(user, {("revoked", id): True}))

        @rule()
        def a_night(self):
            """The second night again, with one more overpayment each time."""
            self.nights += 1
            night = books.table[1400:].copy()
            for number in range(self.nights):
                like = night[night["vendor"] == books.vendor].iloc[number]
                changes = {"payment_id": f"N{number}", "invoice_no": f"INV-9{number:04}"}
                night.loc[-1 - number] = {**like, **changes, "amount": 700_001.0 + number}
            night.to_csv(self.folder / "night.csv", index=False)
            run_stages(self.home.root, "score", self.folder / "night.csv")

        def is_excepted(self, case, records):
            for vendor, check, place in self.in_force().values():
                are_covered = all(
                    record["party"] == vendor and check in (None, record["kind"])
                    for record in records
                )
                if are_covered and not self.standing("reopened", case, after=place):
                    return True
            return False

        @invariant()
        def all_is_derived_from_the_log(self):
            corrections = []
            for case, records in self.cases().items():
                verdicts = [self.standing("verdict", record["id"]) for record in records]
                assert [record["verdict"] for record in records] == verdicts
                status = "confirmed" if "anomaly" in verdicts else "dismissed"
                if undecided := [record for record in records if not record["verdict"]]:
                    status = "follow up" if self.standing("follow", case) else "open"
                    status = "excepted" if self.is_excepted(case, undecided) else status
                assert records[0]["status"] == status
                assert records[0]["assignee"] == self.standing("assignee", case)

                money = 0
                for record in records:
                    if right := self.standing("amount", record["id"]):
                        corrections.append(right)
                        money += json.loads(record["record"])["amount"] - float(right)
                    elif record["verdict"] == "anomaly":
                        money += record["stake"] or 0
                assert records[0]["confirmed"] - records[0]["too_low"] == pytest.approx(money)
            stored = corrections_in_cases(self.home.feed())["value"]
            assert set(stored) == set(corrections)

        def teardown(self):
            self.stack.close()
            shutil.rmtree(self.folder)

    quick = settings(
        max_examples=int(os.environ.get("MICAD_EXAMPLES", 4)),
        stateful_step_count=30,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Morning, settings=quick)
