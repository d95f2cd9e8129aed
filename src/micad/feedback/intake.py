"""Taking in a file of verdicts."""

import getpass
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from micad.config import InputError
from micad.feedback.locating import cells, columns_of, id_of, locate
from micad.feedback.misses import misses
from micad.feedback.recording import record_earlier_runs
from micad.reading import read_text_table
from micad.reading.names import find
from micad.store.corrections import parsed
from micad.store.database import transaction
from micad.store.decisions import take_remark, take_verdicts
from micad.store.files import digest
from micad.store.layout import Workspace
from micad.store.listed import Listed
from micad.store.runs import Run
from micad.store.verdicts import history, pack

_WORDS = ("anomaly", "normal")
_MOST_QUOTED = 10


@dataclass(frozen=True)
class Intake:
    """What became of a file's verdicts."""

    stored: pd.DataFrame
    replaced: int  # records whose verdict has changed
    repeated: int  # verdicts that this very file had given before
    overruled: int  # those of them that a later file has replaced
    remarks: int  # new comments and corrected values
    problems: list[str]
    misses: str

    def lines(self) -> list[str]:
        counts = self.stored["verdict"].value_counts()
        anomalies, normal = (counts.get(word, 0) for word in _WORDS)
        runs = ", ".join(self.stored["run"].unique())
        lines = [
            len(self.stored)
            and f"Stored {len(self.stored):,} verdicts ({anomalies:,} anomaly, {normal:,} normal) "
            f"on records of {runs}.",
            self.replaced and f"{self.replaced:,} replace an earlier verdict, which is kept.",
            self.repeated and f"{self.repeated:,} verdicts of this file were taken in before.",
            self.overruled
            and f"{self.overruled:,} of them have been replaced since; --again restores them.",
            self.remarks and f"Kept {self.remarks:,} comments and corrected values.",
            *self.problems,
            self.misses,
        ]
        return [str(line) for line in lines if line]


def take_in(
    workspace: Workspace, file: Path | str, run: str | None = None, *, again: bool = False
) -> Intake:
    """Store the verdicts of `file`, but not those that it gave before, unless `again`."""
    lines, runs = read_text_table(file), _finished_runs(workspace, run)
    header = list(lines.columns)
    column = find("verdict", header)
    naming = {find("key", header), find("row", header)} - {None}
    naming |= {id[1] for each in runs if (id := id_of(each, header))}
    if not column or not naming:
        raise InputError(
            f"{file} needs a column 'verdict', and the id column, 'key' or 'row' to name the "
            f"records. Its columns are {_quoted(header)}."
        )
    lines = lines[lines[column] + cells(lines, "comment") + cells(lines, "correct value") != ""]
    found = locate(lines, runs)
    remarks, faults = _remarks(lines, found, runs)
    lines = lines[lines[column] != ""]
    if lines.empty and not (remarks or faults):
        raise InputError(f"{file} has no verdict. Write 'anomaly' or 'normal' under 'verdict'.")
    names, verdicts = lines[[name for name in header if name in naming]], lines[column].str.lower()
    source = digest(pd.concat([names, verdicts], axis=1).to_numpy().tolist())
    given = found.loc[lines.index].assign(verdict=verdicts, source=source)
    worded = verdicts.isin(_WORDS)
    usable = worded & (given["run"] != "")

    record_earlier_runs(workspace)
    with workspace.lock("verdicts"):
        past = history(workspace)
        own = past[(past["source"] == source) & (not again)]
        # Unless a run is named, an id that was placed once is not placed anew in a later run.
        repeated = given["key"].isin(own["key"]) | (given["named"].isin(own["named"]) & (not run))
        problems = _problems(given[worded & ~usable & ~repeated], names, lines[column][~worded])
        problems += faults[:_MOST_QUOTED]
        if not ((usable | repeated).any() or remarks):
            raise InputError(" ".join([f"No verdict of {file} could be used.", *problems]))
        new = given[usable & ~repeated].drop(columns="ambiguous")
        packed, user = _with_values(new, runs), getpass.getuser()
        with transaction(workspace.root, write=True) as database:
            take_verdicts(database, user, packed)
            kept = sum(take_remark(database, user, *each, again=again) for each in remarks)

    drawn = given[usable & (cells(lines, "sample").str.lower() == "random")]
    counts = _differing(new, past), int((repeated & worded).sum()), _differing(own, past)
    return Intake(new, *counts, kept, problems, _misses(drawn, runs))


def _with_values(verdicts: pd.DataFrame, runs: list[Run]) -> list[dict[str, Any]]:
    packed: dict[tuple[str, int], dict[str, str]] = {}
    for run in runs:
        if rows := verdicts["row"][verdicts["run"] == run.name].tolist():
            values = Listed(run, columns := columns_of(run), rows).values
            packed |= {(run.name, row): pack(values[row], columns) for row in rows}
    return [each | packed[each["run"], each["row"]] for each in verdicts.to_dict("records")]


def _remarks(
    lines: pd.DataFrame, found: pd.DataFrame, runs: list[Run]
) -> tuple[list[tuple[str, str | None, str]], list[str]]:
    """Each remark's key, corrected column if any, and text; and why some are unusable."""
    remarks: list[tuple[str, str | None, str]] = []
    said = (cells(lines, name) for name in ("comment", "correct column", "correct value"))
    faults, homes = [], {run.name: run for run in runs}
    for key, run, text, variable, value in zip(found["key"], found["run"], *said, strict=True):
        remarks += [(key, None, text)] if run and text else []
        try:
            remarks += [(key, *_correction(homes.get(run), variable, value))] if value else []
        except InputError as error:
            faults.append(f"Skipped a correct value: {error}")
    return remarks, faults


def _correction(run: Run | None, variable: str, value: str) -> tuple[str, str]:
    if run is None:
        raise InputError(f"the record of {value[:80]!r} is unknown.")
    columns = {column.name: column for column in columns_of(run)}
    if (name := find(variable, list(columns))) is None:
        raise InputError(f"name the column of {value[:80]!r} under 'correct column'.")
    return name, parsed(value, columns[name])


def _finished_runs(workspace: Workspace, name: str | None) -> list[Run]:
    runs = [
        run
        for run in ([workspace.run(name)] if name else reversed(workspace.runs()))
        if run.manifest.state == "completed"
        and all((run.work / f"{file}.parquet").exists() for file in ("keys", "records"))
    ]
    if not runs:
        which = f"'{name}' is not a finished run" if name else "There is no finished run"
        raise InputError(
            f"{which} in {workspace.root}, so no record can be found. Check --out and "
            "`micad runs`, or judge the table with `micad run` or `micad score`."
        )
    return runs


def _differing(some: pd.DataFrame, past: pd.DataFrame) -> int:
    """The number of records for which `some` verdicts end otherwise than the `past` ones."""
    now, before = (dict(zip(each["key"], each["verdict"], strict=True)) for each in (some, past))
    return sum(verdict != before.get(key, verdict) for key, verdict in now.items())


def _problems(lost: pd.DataFrame, naming: pd.DataFrame, words: pd.Series) -> list[str]:
    texts = [next(filter(None, line), "") for line in naming.loc[lost.index].to_numpy()]
    names = pd.Series(texts, lost.index, dtype="str")
    kinds = {
        "the verdict is neither 'anomaly' nor 'normal'": words,
        "unknown record": names[~lost["ambiguous"]],
        "ambiguous id, which names several different records; give the 'key' of review.xlsx, "
        "or the 'row'": names[lost["ambiguous"]],
    }
    return [
        f"Skipped {len(texts):,} ({cause}): {_quoted(list(texts.unique()))}."
        for cause, texts in kinds.items()
        if len(texts)
    ]


def _quoted(texts: list[str]) -> str:
    """`repr` keeps control characters from the terminal."""
    more = f" and {len(texts) - _MOST_QUOTED:,} more" if len(texts) > _MOST_QUOTED else ""
    return ", ".join(repr(text[:100]) for text in texts[:_MOST_QUOTED]) + more


def _misses(drawn: pd.DataFrame, runs: list[Run]) -> str:
    if drawn.empty:
        return ""
    counts = [run.manifest.rows for run in runs if run.name in set(drawn["run"])]
    unflagged = sum(rows["scored"] - rows["flagged"] for rows in counts)
    found = int((drawn["verdict"] == "anomaly").sum())
    estimate, low, high = misses(found, len(drawn), unflagged)
    return (
        f"{found:,} of the {len(drawn):,} records of the random sample were anomalies. That "
        f"suggests about {estimate:,.0f} missed among the {unflagged:,} unflagged records "
        f"({low:,.0f} to {high:,.0f}, with 95% confidence)."
    )
