"""From format 2: all becomes the feed `default`, records get one key, and batch states move.

Those states lay in `history/batches.json`, and in a file `superseded` in a run's folder.
"""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from micad.schemas.cases import Case
from micad.schemas.summary import About
from micad.store import batches
from micad.store.batches import NightlyBatch
from micad.store.cases import SAMPLE
from micad.store.database import AMONG, DATABASE, Database, connection, schema
from micad.store.feeds import Feed
from micad.store.files import FORMAT_VERSION, read_json, read_text, remove
from micad.store.levels import place_cases
from micad.store.models import trainings_of_models
from micad.store.money import refresh_confirmed_money
from micad.store.old_cases import level_of_check, upgraded_details
from micad.store.workspace import Workspace

# A record could have several keys, its aliases. It keeps that of its latest verdict, by which a
# model that learnt from it knows it; or else that under which it was raised.
_ONE_KEY_A_RECORD = """
create temp table record_keys as
    select record, coalesce(
        (select key from old_aliases own join old_verdicts using (key)
         where own.record = alias.record order by seq desc limit 1),
        (select key from old_evidence join old_aliases own using (key)
         where id = alias.record and own.record = id),
        min(key)
    ) as key from old_aliases alias group by record;
create index temp.record_keys_by_record on record_keys (record);
create temp table new_keys (old text primary key, new text not null);
insert into new_keys
    select old_aliases.key, record_keys.key from old_aliases join record_keys using (record);
"""
_NEW_KEY = "coalesce((select new from new_keys where old = key), key)"
# For each table that changes: the SQL for each column that it did not have, or that changes.
_NEW_COLUMNS: dict[str, dict[str, str]] = {
    "verdicts": {"key": _NEW_KEY, "event": "null"},
    "corrections": {"key": _NEW_KEY, "event": "null"},
    "events": {"key": _NEW_KEY, **dict.fromkeys(("version", "record", "part_of"), "null")},
    "exceptions": {},
    "lessons": {},
    "runs": {"from_app": "0"},
    "cases": {
        "variable": "coalesce((select variable from old_records"
        " where case_id = old_cases.id order by id limit 1), '')",
        "raised_level": f"iif(kind = '{SAMPLE}', null, level_of_check(kind))",
        "level": "null",
        "tier": "-1",
        "currency": "''",
        **dict.fromkeys(("put_right", "too_low", "version"), "0"),
    },
    "records": {
        "key": "(select key from record_keys where record = id)",
        "mended": "0",
        "faults": "'[]'",
        **dict.fromkeys(("put_right", "party", "party_name", "repair", "corrected"), "null"),
        "cause_only": "exists (select 1 from old_evidence e"
        " where e.id = old_records.id and record = '{}')",
    },
    "evidence": {
        "shape": "''",  # so that the record is recognised by its values
        "is_rejected": "0",
        "worth": "'[]'",
        "details": "upgraded_details(told, (select about from old_runs where name = run))",
    },
    "cells": {},
    "payments": {"times": "1", "currency": "''", "document": "''"},
    "users": {"feeds": "null"},
}
_OLD_TABLES = [*_NEW_COLUMNS, "aliases"]


def upgrade_database(workspace: Workspace) -> None:
    """Copy the tables of a database of format 2 into today's, in one transaction."""
    if not (workspace.root / DATABASE).exists():
        return
    with connection(workspace.root) as database, database:
        if database.value("pragma user_version") != 2:
            return
        # Indexes and triggers keep their names when a table is renamed, so they go first.
        named = database.rows(
            "select type, name from sqlite_master where type != 'table' and sql not null"
        )
        statements = [f"drop {kind} {name};" for kind, name in named]
        statements += [f"alter table {table} rename to old_{table};" for table in _OLD_TABLES]
        statements += [
            "create index old_aliases_by_record on old_aliases (record);",
            "create index old_records_by_case on old_records (case_id);",
            "create index old_verdicts_by_key on old_verdicts (key);",
        ]
        database.executescript(
            f"begin immediate; {''.join(statements)}{schema()}{_ONE_KEY_A_RECORD}"
        )
        database.create_function("upgraded_details", 2, upgraded_details)
        database.create_function("level_of_check", 1, level_of_check)
        for table, new_columns in _NEW_COLUMNS.items():
            _copy_table(database, table, {"feed": "'default'", **new_columns})
        _describe_records(database)
        cases = database.column("select id from cases")
        refresh_confirmed_money(database, cases)
        place_cases(database, cases)
        superseded = database.column("select name from old_runs where superseded")
        _supersede_replaced_runs(database, workspace.feed(), superseded)
        for table in _OLD_TABLES:
            database.do(f"drop table old_{table}")
        database.do(f"pragma user_version = {FORMAT_VERSION}")


def move_batch_states(feed: Feed) -> None:
    """Put the states of the batches, and which runs are superseded, into the database."""
    ledger_file = feed.root / "history/batches.json"
    markers = [folder / "superseded" for folder in feed.run_folders()]
    with feed.workspace.database(write=True) as database:
        # Once the files are gone, or some of them, an attempt that was killed has done this.
        if not batches.of_feed(database, feed.name):
            ledger = _read_ledger(feed)
            for key, fields in ledger["batches"].items():
                batches.save(database, NightlyBatch(feed=feed.name, key=key, **fields))
            if last_arrival := ledger.get("told_overdue"):
                batches.note_overdue_notice(
                    database, feed.name, datetime.fromisoformat(last_arrival)
                )
        for marker in markers:
            if why := read_text(marker):
                batches.supersede(database, [marker.parent.name], why)
    for path in (ledger_file, *markers):
        remove(path)


def list_runs_to_remember(feed: Feed) -> None:
    """Note the runs from which `history.rebuilding` is to build the feed's history of records."""
    names = set(trainings_of_models(feed))
    for run in feed.runs(trainings=True):
        if run.manifest.kind in ("score", "train") and run.manifest.state == "completed":
            names.add(run.name)
    with feed.workspace.database(write=True) as database:
        for name in names:
            database.upsert("unremembered_runs", run=name, feed=feed.name)


def mark_rejected_records(feed: Feed) -> None:
    """Note which of the cases' records are rejected rows. Only their runs' files say so."""
    for folder in feed.run_folders():
        with suppress(OSError, pa.ArrowException), feed.workspace.database(write=True) as database:
            rows = pq.read_table(folder / "rejected.parquet", columns=["row"])["row"].to_pylist()
            database.do(
                "update evidence set is_rejected = 1 where id in"
                f" (select record from sightings where run = ?1 and row {AMONG}) and run = ?1",
                *(folder.name, rows),
            )


def _copy_table(database: Database, table: str, new_columns: dict[str, str]) -> None:
    """Fill a table from `old_TABLE`. A column is copied, unless `new_columns` has its SQL."""
    columns = database.column("select name from pragma_table_info(?)", table)
    values = ", ".join(new_columns.get(column, column) for column in columns)
    database.do(f"insert into {table} ({', '.join(columns)}) select {values} from old_{table}")


def _describe_records(database: Database) -> None:
    """Give the cases' records their faults, party, repair and worth, from their evidence."""
    runs = database.pairs("select name, about from runs")
    abouts = {name: About.model_validate_json(about) for name, about in runs.items()}
    for id in database.column("select id from evidence"):
        query = "select run, record, details from evidence where id = ?"
        run, record, details = database.row(query, id)
        case, about, values = Case.model_validate_json(details), abouts.get(run), json.loads(record)
        stated = [finding for finding in case.findings if finding.in_reason] or case.findings
        repair = case.offered_repair()
        database.update(
            "records",
            id,
            faults=sorted({(finding.check, finding.variable or "") for finding in stated}),
            repair=list(repair) if repair else None,
            **(about.party_of(values) if about else {}),
        )
        if about and about.amount in values:
            database.update("evidence", id, worth=[[(1, [about.amount])]])


def _supersede_replaced_runs(database: Database, feed: Feed, names: list[str]) -> None:
    """Note the runs that the old table `runs` marked as superseded, with who replaced them."""
    for run in feed.runs():
        replaced = [name for name in run.manifest.supersedes if name in names]
        batches.replace_runs(database, replaced, by=run.name)
    batches.supersede(database, names, "A later run has scored this batch.")  # it was pruned since


def _read_ledger(feed: Feed) -> dict[str, Any]:
    """Return the content of `batches.json`. Where that is missing or damaged, make it anew."""
    with suppress(FileNotFoundError, ValueError):
        return read_json(feed.root / "history/batches.json")
    entries: dict[str, dict[str, Any]] = {}
    for run in feed.runs():
        manifest = run.manifest
        key = run.name if manifest.from_source else str(manifest.input_hash)
        if manifest.nightly and not entries.get(key, {}).get("was_scored"):
            entries[key] = {"name": run.table_name, "arrived": manifest.created, "run": run.name}
            if manifest.state == "completed":
                entries[key] |= {"state": "scored", "why": "", "was_scored": True}
    # Format 1 kept only the hashes of the files that were scored, which outlast their runs.
    with suppress(OSError, ValueError, LookupError, TypeError):
        for key in read_json(feed.root / "staging/inbox.json")["scored"]:
            if not entries.get(key, {}).get("was_scored"):
                entries[key] = {"name": "", "state": "scored", "why": "", "was_scored": True}
    return {"batches": entries}
