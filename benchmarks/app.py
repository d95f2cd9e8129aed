"""How long the review app's pages and `micad explain` take, with a year of nights behind them.

    python benchmarks/app.py [--cases 100000] [--nights 365] [--keep FOLDER]

One night of the synthetic ledger is really scored. Its cases are then stored again for each night,
under other ids, parties and amounts, and some are decided. Times are of whole HTTP requests.
"""

import argparse
import copy
import json
import os
import re
import shutil
import subprocess
import sys
import time
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from micad import synthetic
from micad.app.server import one_time_link, serving
from micad.config.operations import AppSettings
from micad.feedback.recording import Recorder
from micad.flows.local import run_here
from micad.runs.opening import open_run
from micad.store.cases import SAMPLE, store_run
from micad.store.changes import Sequel
from micad.store.decisions import Reviewer
from micad.store.parties import Dealings
from micad.store.record_kinds import RecordKind
from micad.store.workspace import Workspace

REPEATS = 5
_TICK = re.compile(r'name="case-(\d+)" value="(\d+)"')  # a case of the queue, and its version


def build(workspace: Workspace, cases: int, nights: int) -> None:
    table, random = synthetic.ledger(6000, fault_share=0.02)[0], np.random.default_rng(0)
    for kind, part in (("train", table[:2000]), ("score", table[2000:])):
        part.to_csv(source := workspace.folder("demo") / f"{kind}.csv", index=False)
        run = open_run(workspace.feed(), kind, [str(source)], None, {})
        run_here(run)
    recorder = Recorder(run, run.summary())
    real, payments = recorder.cases(), recorder.dealings().payments
    drawn = [each for each in real if each.columns["kind"] == SAMPLE]
    raised = [each for each in real if each.columns["kind"] != SAMPLE]
    for k in range(nights):
        day = date(2025, 1, 1) + timedelta(k)
        name = f"{day:%Y%m%d}-020000-000000-night"
        shutil.copytree(run.folder, run.folder.with_name(name), copy_function=os.link)
        some = random.integers(len(raised), size=cases // nights + (k < cases % nights))
        own = [copy.deepcopy(case) for case in (*(raised[each] for each in some), *drawn)]
        for row, case in enumerate(own):
            (member, *_), id, amount = case.records, f"N{k}-{row}", round(random.lognormal(6, 2), 2)
            changes = {"payment_id": id, "amount": amount, "vendor": f"V{random.integers(3000)}"}
            member.key, member.cells = random.bytes(8).hex(), member.cells | changes
            member.columns |= {"name": id, "stake": member.columns["stake"] and amount}
            member.columns |= dict.fromkeys(("party", "party_name"), changes["vendor"])
            values = json.loads(member.evidence["record"]) | changes
            member.evidence |= {"row": row, "record": values}
            member.words += " " + " ".join(map(str, changes.values()))
            case.columns["day"], case.records = str(day), [member]
        parties = (f"V{number}" for number in random.integers(3000, size=3000))
        paid = Dealings(
            [p._replace(party=n, day=str(day)) for p, n in zip(payments, parties, strict=False)]
        )
        about = recorder.about() | {"name": name, "title": f"{day} night.csv", "day": str(day)}
        with workspace.database(write=True) as database:
            store_run(database, about, own, paid, [], Sequel(), withdraws=False)
            last = database.rows("select id, case_id from records order by id desc limit 60")
            for record, case in last:
                verdict = "anomaly" if random.random() < 0.5 else "normal"
                change = {"verdicts": [(record, verdict)]}
                Reviewer(database, "default", "a").change_case(case, "decided", "", change)


def measure(workspace: Workspace, link: str) -> None:
    client = httpx.Client(base_url=link.partition("/login")[0], trust_env=False, timeout=600)
    token = re.findall(r'name="token" value="(\w+)"', client.get(link, follow_redirects=True).text)
    run, every = workspace.runs()[100 % len(workspace.runs())].name, RecordKind(check="value")
    pages = ["/", "/?sort=score&page=1000", "/?status=all&sort=age", "/?q=1010", "/?q=northgate"]
    pages += ["/?page=1000", "/?level=unusual&sort=stake&page=500", "/cases/5000/next"]
    pages += ["/?check=duplicate", f"/?run={run}", "/?column=category&value=freight"]
    pages += ["/cases/5000", "/cases/5000/next?q=northgate", "/exceptions/new?case=5000"]
    pages += [f"/exceptions/new?kind={every.model_dump_json(exclude_defaults=True)}"]
    pages += ["/exceptions", "/trends", "/learning", "/runs", f"/runs/{run}"]
    pages += [f"/runs/{run}/report.html", "/trends?by=day", "/?money=confirmed&sort=stake"]
    pages += ["/party?name=V7", "/cases/5000/queue", "/?q=£1,010.00", "/?leading=amount&status=all"]
    for path in pages:
        report(path, lambda path=path: client.get(path, follow_redirects=True).raise_for_status())

    def send(path: str, **form: str) -> None:
        client.post(
            path, data={"token": token[0], **form}, follow_redirects=True
        ).raise_for_status()

    def dismiss_one() -> None:
        id, version = next(waiting)
        send(f"/cases/{id}", action="normal", version=version)

    def assign_a_page() -> None:
        ticks = {f"case-{id}": version for id, version in _TICK.findall(client.get("/").text)}
        send("/cases", action="assign", assignee="a", **ticks)

    waiting = iter(_TICK.findall(client.get("/").text))
    report("a verdict, and the next case", dismiss_one)
    report("the queue, and 50 cases assigned at once", assign_a_page)
    summary = workspace.runs()[-1].summary()
    for what, id in {"flagged": summary.queue[0].id, "unknown": "x", "sound": "P00002001"}.items():
        command = [sys.executable, "-m", "micad", "explain", id, "--out", workspace.root]
        report(f"micad explain, {what}", partial(explain, command, 2 if id == "x" else 0))


def explain(command: list, status: int) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr


def report(what: str, work) -> None:
    times, before = [], sum(os.times()[:4])
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    used = 1000 * (sum(os.times()[:4]) - before) / REPEATS
    print(f"{what:55} {median(times):6.0f} {max(times):6.0f} {used:6.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--keep", type=Path, help="a workspace to build once, and use again")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        workspace = Workspace(given.keep or folder)
        if not workspace.runs():
            build(workspace, given.cases, given.nights)
        with serving(workspace, None, AppSettings(port=0)):
            print(f"{'milliseconds':55} median   most    CPU")
            measure(workspace, one_time_link(workspace))


if __name__ == "__main__":
    main()
