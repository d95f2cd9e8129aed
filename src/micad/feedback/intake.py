"""Taking in a file of verdicts, comments and corrected values."""

import getpass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from micad.config import InputError
from micad.data.keys import KnownRecords, key_text
from micad.feedback.intake_report import (
    MOST_QUOTED,
    Intake,
    describe_contested,
    describe_misses,
    describe_skipped,
    quote_some,
)
from micad.feedback.known import known_records
from micad.feedback.locating import column_or_blanks, id_columns, locate, runs_named_in
from micad.feedback.recording import record_earlier_runs
from micad.reading import read_text_table
from micad.reading.names import find_name
from micad.schemas.columns import ROW, own_columns
from micad.schemas.outputs import VERDICT_SO_FAR
from micad.store.corrections import parse_correction
from micad.store.decisions import Reviewer, remark_as_event
from micad.store.feeds import Feed
from micad.store.files import digest
from micad.store.listed import Listed
from micad.store.runs import Run
from micad.store.verdicts import values_as_json, verdicts_of
from micad.store.workspace import Workspace

_VERDICTS = ("anomaly", "normal")


class Remark(NamedTuple):
    """A comment on a record; or, with a `variable`, that variable's right value."""

    key: str
    variable: str | None
    text: str


def feed_of_sheet(workspace: Workspace, file: Path | str) -> Feed | None:
    """Return the feed from whose runs a review sheet comes; None if it names no one feed's."""
    names = runs_named_in(read_text_table(file))
    feeds = [feed for feed in workspace.stored_feeds() if any(map(feed.find_run, names))]
    return feeds[0] if len(feeds) == 1 else None


def take_in(
    feed: Feed,
    file: Path | str,
    run: str | None = None,
    *,
    again: bool = False,
    user: str | None = None,
    overrules: bool = True,
) -> Intake:
    """Store the verdicts and remarks of `file`, and return what became of them.

    Args:
        run: The run whose records are meant. Without it, the newest that holds each.
        again: Also store the verdicts that this very file gave before.
        user: Who hands the file in; by default, the system's user.
        overrules: Whether a line replaces a verdict that its author had not seen.
    """
    lines, runs = read_text_table(file), _finished_runs(feed, run)
    verdict_column, naming_columns = _columns_of_file(file, list(lines.columns), runs)
    is_only_corrected = (column_or_blanks(lines, "correct value") != "") & (
        lines[verdict_column] == ""
    )
    remark_texts = column_or_blanks(lines, "comment") + column_or_blanks(lines, "correct value")
    lines = lines[lines[verdict_column] + remark_texts != ""]
    record_earlier_runs(feed.workspace)
    located = _with_keys_and_values(locate(lines, runs), runs)
    remarks, bad_remarks = _remarks_in(lines, located, runs)

    # As in the app, a right value confirms its record.
    corrected_keys = {remark.key for remark in remarks if remark.variable}
    is_confirmed = is_only_corrected[lines.index] & located["key"].isin(corrected_keys)
    lines = lines.assign(**{verdict_column: lines[verdict_column].mask(is_confirmed, "anomaly")})
    lines = lines[lines[verdict_column] != ""]
    if lines.empty and not (remarks or bad_remarks):
        raise InputError(f"{file} has no verdict. Write 'anomaly' or 'normal' under 'verdict'.")
    names, verdicts = lines[naming_columns], lines[verdict_column].str.lower()
    source = digest(pd.concat([names, verdicts], axis=1).to_numpy().tolist())
    given = located.loc[lines.index].assign(verdict=verdicts, source=source)
    is_worded = verdicts.isin(_VERDICTS)
    is_usable = is_worded & (given["run"] != "")

    with feed.lock("verdicts"):
        past = verdicts_of(feed)
        by_this_file = past[:0] if again else past[past["source"] == source]
        is_repeated = given["key"].isin(by_this_file["key"])
        if not run:  # an id that was placed once is not placed anew in a later run
            is_repeated |= given["named"].isin(by_this_file["named"])
        unplaced = given[is_worded & ~is_usable & ~is_repeated]
        problems = describe_skipped(unplaced, names, lines[verdict_column][~is_worded])
        problems += bad_remarks[:MOST_QUOTED]
        if not ((is_usable | is_repeated).any() or remarks):
            raise InputError(" ".join([f"No verdict of {file} could be used.", *problems]))
        # A sheet that came with verdicts says nothing new where those were left as they were.
        seen = column_or_blanks(lines, VERDICT_SO_FAR).str.lower()
        is_new = is_usable & ~is_repeated & (verdicts != seen)
        latest = past.drop_duplicates("key", keep="last").set_index("key")["verdict"]
        in_force = given["key"].map(latest).astype("str").fillna("")
        is_contested = is_new & (in_force != seen) & (in_force != verdicts) & (not overrules)
        problems += describe_contested(names[is_contested])
        new = given[is_new & ~is_contested].drop(columns="ambiguous")
        contested = set(given["key"][is_contested])
        remarks = [r for r in remarks if r.variable is None or r.key not in contested]
        with feed.workspace.database(write=True) as database:
            reviewer = Reviewer(database, feed.name, user or getpass.getuser())
            reviewer.add_verdicts_on_whole_records(new.to_dict("records"))
            new_remarks = sum(_add_remark(reviewer, remark, again=again) for remark in remarks)

    is_sampled = column_or_blanks(lines, "sample").str.lower() == "random"
    return Intake(
        stored=new,
        replaced=_count_differing(new, past),
        repeated=int((is_repeated & is_worded).sum()),
        overruled=_count_differing(by_this_file, past),
        remarks=new_remarks,
        problems=problems,
        misses=describe_misses(given[is_usable & is_sampled], runs),
    )


def _finished_runs(feed: Feed, name: str | None) -> list[Run]:
    """Return the run `name`, or else all the feed's, newest first, whose records can be read."""
    candidates = [feed.workspace.run(name, [feed])] if name else feed.runs_to_search()
    runs = [
        run
        for run in candidates
        if run.manifest.state == "completed"
        if (run.work / "keys.parquet").exists() and (run.work / "records.parquet").exists()
    ]
    if not runs:
        which = f"'{name}' is not a finished run" if name else "There is no finished run"
        raise InputError(
            f"{which} in {feed.root}, so no record can be found. Check --out, --feed and "
            "`micad runs`, or judge the table with `micad run` or `micad score`."
        )
    return runs


def _columns_of_file(file: Path | str, header: list[str], runs: list[Run]) -> tuple[str, list[str]]:
    """Return the file's column of verdicts, and those that name records; or raise InputError."""
    naming = {find_name("key", header), find_name("row", header)}
    for run in runs:
        if names := id_columns(run, header):
            naming.add(names[1])
    verdict_column, naming_columns = (
        find_name("verdict", header),
        [n for n in header if n in naming],
    )
    if not verdict_column or not naming_columns:
        raise InputError(
            f"{file} needs a column 'verdict', and the id column, 'key' or 'row' to name the "
            f"records. Its columns are {quote_some(header)}."
        )
    return verdict_column, naming_columns


def _with_keys_and_values(located: pd.DataFrame, runs: list[Run]) -> pd.DataFrame:
    """Return the lines with their records' `key`, `record` and `written`; blank if unplaced.

    The key is looked up now, since the feed may have met the record in another form after its run.
    """
    by_place = {}
    for run in runs:
        if rows := located["row"][located["run"] == run.name].tolist():
            columns, known = run.columns(), KnownRecords(known_records(run))
            listed = Listed(run, columns, rows)
            for table in listed.tables:
                for row, key in zip(table[ROW], known.identify(table, columns)["key"], strict=True):
                    values = values_as_json(listed.values[row], columns)
                    by_place[run.name, row] = {"key": key_text(key), **values}
    unplaced = {"key": "", "record": "", "written": ""}
    places = zip(located["run"], located["row"], strict=True)
    additions = [by_place.get(place, unplaced) for place in places]
    return located.join(pd.DataFrame(additions, located.index, list(unplaced)))


def _remarks_in(
    lines: pd.DataFrame, located: pd.DataFrame, runs: list[Run]
) -> tuple[list[Remark], list[str]]:
    """Return the file's remarks, and a sentence on each corrected value that cannot be used."""
    remarks, faults = [], []
    runs_by_name = {run.name: run for run in runs}
    for key, run, comment, variable, value in zip(
        located["key"],
        located["run"],
        column_or_blanks(lines, "comment"),
        column_or_blanks(lines, "correct column"),
        column_or_blanks(lines, "correct value"),
        strict=True,
    ):
        if run and comment:
            remarks.append(Remark(key, None, comment))
        if value:
            try:
                remarks.append(_correction(runs_by_name.get(run), key, variable, value))
            except InputError as error:
                faults.append(f"Skipped a correct value: {error}")
    return remarks, faults


def _correction(run: Run | None, key: str, variable: str, value: str) -> Remark:
    """Return a typed value as a remark, or raise InputError if it fits no column of its record."""
    if run is None:
        raise InputError(f"the record of {value[:80]!r} is unknown.")
    columns = {column.name: column for column in own_columns(run.columns())}
    name = find_name(variable, list(columns))
    if name is None:
        raise InputError(f"name the column of {value[:80]!r} under 'correct column'.")
    return Remark(key, name, parse_correction(value, columns[name]))


def _add_remark(reviewer: Reviewer, remark: Remark, *, again: bool) -> bool:
    """Store a remark if it is new, or a correction that is wanted `again`. Return True if so."""
    key, variable, text = remark
    is_new = not reviewer.has_event(key, *remark_as_event(variable, text))
    is_wanted = is_new or (again and variable is not None)
    if is_wanted:
        reviewer.add_remark(key, variable, text)
    return is_wanted


def _count_differing(verdicts: pd.DataFrame, past: pd.DataFrame) -> int:
    """Return for how many records the last of `verdicts` differs from the last `past` one."""
    latest = dict(zip(verdicts["key"], verdicts["verdict"], strict=True))
    latest_before = dict(zip(past["key"], past["verdict"], strict=True))
    return sum(verdict != latest_before.get(key, verdict) for key, verdict in latest.items())
