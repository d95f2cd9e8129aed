"""The cases that the former versions of a batch's records have."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from sqlite3 import Row
from typing import Any

import numpy as np
import pandas as pd

from micad.data.recognition import NO_HASH, Recognition
from micad.data.rereading import read_as
from micad.history.changes import cell_changes
from micad.reading.rejected import read_rejected
from micad.schemas.columns import ROW, RUN, Column
from micad.schemas.stages import CellChange, EarlierCase, FeedHistory, Records
from micad.schemas.versions import entry_of, row_of
from micad.store import changes as stored
from micad.store.records import pick, plain_rows, read_parts
from micad.store.runs import Run
from micad.store.stage_files import RECORDS, REJECTED


def cases_in_history(
    run: Run, history: FeedHistory, versions: pd.DataFrame, changes: pd.DataFrame
) -> list[EarlierCase]:
    """Return the cases of the former versions, given the batch's VERSIONS and CHANGES."""
    versions = versions[versions["counts"]]
    runs = {entry.number: entry.run for entry in history.entries}
    formers = pd.DataFrame(
        {
            "row": versions["row"],
            "former_run": entry_of(versions["former"]).map(runs).astype("str"),
            "former_row": row_of(versions["former"]),
            "is_revised": versions["is_revised"],
        }
    )
    with run.feed.workspace.database() as database:
        held = stored.case_records_in(database, list(formers["former_run"].unique()), _own(run))
    return _earlier_cases(run, formers, held, changes)


def cases_outside_history(
    run: Run, records: Records, load_recognition: Callable[[], Recognition]
) -> list[EarlierCase]:
    """Return the cases of changed records whose former version the history does not hold.

    Those were rejected, or were raised by `micad run`. They are known again by their name alone.

    Args:
        load_recognition: It is called only if there are such cases, as it loads the model.
    """
    with run.feed.workspace.database() as database:
        held = stored.case_records_outside_history(database, run.feed.name, run.name, _own(run))
    # An old copy of a batch can be given to `micad run`, which must not close the batch's cases.
    held = [case for case in held if run.manifest.kind == "score" or not case["in_history"]]
    rows_by_run = _rows_by_run(run, held)
    if not (rows_by_run and records.judged):
        return []
    recognition = load_recognition()
    old = _former_versions(rows_by_run, recognition.recipe.columns)
    if old.empty or "name" not in recognition.identities:
        return []
    names = recognition.hashes_of("name", old)
    rows = [
        part[ROW][pd.Series(recognition.hashes_of("name", part)).isin(names)]
        for part in read_parts(records.table.path, [ROW, *recognition.identities["name"]])
    ]
    new = pick(records.table.path, ROW, np.concatenate(rows))
    their_names = pd.Series(recognition.hashes_of("name", new))
    is_one = (~their_names.duplicated(keep=False) & (their_names != NO_HASH)).to_numpy()
    places = pd.Index(their_names[is_one]).get_indexer(names)
    if not (places >= 0).any():
        return []
    old = old[places >= 0].reset_index(drop=True)
    new = new[is_one].take(places[places >= 0]).reset_index(drop=True)

    differences = recognition.differences(old, new)
    is_changed = differences.any(axis=1).to_numpy()
    is_changed = is_changed & recognition.are_versions(old, new, differences, unchanged=0)
    runs = old[RUN].tolist()
    changes = cell_changes(
        old, new, differences.mul(is_changed, axis=0), recognition.roles.money, runs
    )
    formers = changes[["row", "former_run", "former_row"]].drop_duplicates()
    return _earlier_cases(run, formers.assign(is_revised=True), held, changes)


def _own(run: Run) -> list[str]:
    """Return the runs whose word on a case this run replaces: itself, and those it supersedes."""
    return [run.name, *run.manifest.supersedes]


def _rows_by_run(run: Run, held: list[Row]) -> list[tuple[Run, list[int]]]:
    """Return the runs of these cases that read another file of this run's table, with the rows."""
    rows_by_name = defaultdict(set)
    for case in held:
        rows_by_name[case["run"]].add(case["row"])
    variables, formers = {c.name for c in run.columns() if c.role == "variable"}, []
    for name, rows in rows_by_name.items():
        former = run.feed.find_run(name)
        if former is None or former.manifest.input_hash == run.manifest.input_hash:
            continue
        if (former.folder / RECORDS).exists() and variables <= {c.name for c in former.columns()}:
            formers.append((former, sorted(rows)))
    return formers


def _former_versions(formers: list[tuple[Run, list[int]]], columns: list[Column]) -> pd.DataFrame:
    """Return these runs' rows in a model's `columns`, each with its RUN."""
    tables = []
    for former, rows in formers:
        rejected = read_rejected(former.folder / REJECTED, former.columns())
        for table in (rejected[rejected[ROW].isin(rows)], pick(former.folder / RECORDS, ROW, rows)):
            if len(table):
                tables.append(
                    read_as(table, former.columns(), columns).assign(**{RUN: former.name})
                )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _earlier_cases(
    run: Run, formers: pd.DataFrame, held: Iterable[Row], changes: pd.DataFrame
) -> list[EarlierCase]:
    """Return an `EarlierCase` for each of the `held` records that is among the `formers`."""
    by_place = defaultdict(list)
    for case in held:
        by_place[case["run"], case["row"]].append(case)
    if not by_place:
        return []
    places = pd.MultiIndex.from_frame(formers[["former_run", "former_row"]])
    formers = formers[np.asarray(places.isin(list(by_place)))]
    changes_by_row = defaultdict(list)
    for change in plain_rows(changes[changes["row"].isin(formers["row"])]):
        changes_by_row[change["row"], change["former_run"]].append(change)

    cases: dict[int, EarlierCase] = {}
    for former in plain_rows(formers):
        its_changes = changes_by_row[former["row"], former["former_run"]]
        for case in by_place[former["former_run"], former["former_row"]]:
            findings = json.loads(case["findings"] or "[]")
            raising = run.feed.find_run(case["raised_in"])
            cases[case["id"]] = EarlierCase(
                **former,
                key=case["key"],
                verdict=case["verdict"],
                cause_only=case["cause_only"],
                stake=case["stake"],
                faults=_faults([f for f in findings if f.get("in_reason")] or findings),
                findings=_faults(findings),
                by_same_model=raising is not None and _have_one_model(run, raising),
                changes=[CellChange.model_validate(change) for change in its_changes],
                money=its_changes[0]["money"] if its_changes else None,
            )
    return list(cases.values())


def _faults(findings: list[dict[str, Any]]) -> list[tuple[str, str | None]]:
    """Return the check and the variable of each of a stored case's findings."""
    return [(finding["check"], finding.get("variable")) for finding in findings]


def _have_one_model(run: Run, other: Run) -> bool:
    """Return True if one stored model has judged both runs, with all its variables."""
    version = run.manifest.model_version
    are_sound = not (run.manifest.incidents or other.manifest.incidents)
    return version is not None and version == other.manifest.model_version and are_sound
