"""Taking in a file of verdicts."""

import getpass
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from micad.config import InputError
from micad.feedback.locating import columns_of, id_of, locate, values_of
from micad.feedback.misses import misses
from micad.feedback.recording import record_earlier_runs
from micad.reading import read_text_table
from micad.reading.names import find
from micad.store.corrections import parsed
from micad.store.database import transaction
from micad.store.decisions import take_remarks, take_verdicts
from micad.store.files import digest
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.store.verdicts import history

_WORDS = ("anomaly", "normal")
_REMARKS = ("comment", "correct column", "correct value")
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
    comments, corrections, faults = _remarks(lines, runs)
    lines = lines[lines[column] != ""]
    if lines.empty and not (comments or corrections or faults):
        raise InputError(f"{file} has no verdict. Write 'anomaly' or 'normal' under 'verdict'.")
    said = lines[[name for name in header if name in naming] + [column]]
    source = digest(said.assign(**{column: said[column].str.lower()}).to_numpy().tolist())
    given = locate(lines, runs).assign(verdict=lines[column].str.lower(), source=source)
    worded = given["verdict"].isin(_WORDS)

    record_earlier_runs(workspace)
    with workspace.lock("verdicts"):
        past = history(workspace)
        own = past[(past["source"] == source) & (not again)]
        # Unless a run is named, an id that was placed once is not placed anew in a later run.
        repeated = given["key"].isin(own["key"]) | (given["named"].isin(own["named"]) & (not run))
        usable = worded & (given["run"] != "")
        problems = _problems(given[worded & ~usable & ~repeated], said, lines[column][~worded])
        problems += faults
        if not ((usable | repeated).any() or comments or corrections):
            raise InputError(" ".join([f"No verdict of {file} could be used.", *problems]))
        new = given[usable & ~repeated].assign(record="", written="")
        for each in runs:
            if (chosen := new["run"] == each.name).any():
                new.loc[chosen, ["record", "written"]] = values_of(
                    each, new["row"][chosen].tolist()
                ).to_numpy()
        with transaction(workspace.root, write=True) as database:
            take_verdicts(database, user := getpass.getuser(), new.to_dict("records"))
            remarks = take_remarks(database, user, comments, corrections, again=again)

    sample = find("sample", header)
    drawn = given[usable & (lines[sample].str.lower() == "random" if sample else False)]
    counts = _differing(new, past), int((repeated & worded).sum()), _differing(own, past)
    return Intake(new, *counts, remarks, problems, _misses(drawn, runs))


def _remarks(
    lines: pd.DataFrame, runs: list[Run]
) -> tuple[list[tuple[str, str]], list[tuple[str, str, str]], list[str]]:
    """The comments and the corrections, each after its record's key, and why some are unusable."""
    names = [find(name, list(lines.columns)) for name in _REMARKS]
    said = pd.DataFrame(
        {k: lines[name] if name else "" for k, name in enumerate(names)}, lines.index
    )
    said = said[(said[0] != "") | (said[2] != "")]
    found, homes = locate(lines.loc[said.index], runs), {run.name: run for run in runs}
    comments, corrections, faults = [], [], []
    for (text, variable, value), key, run in zip(
        said.to_numpy(), found["key"], found["run"], strict=True
    ):
        comments += [(key, text)] if run and text else []
        try:
            if value:
                corrections.append((key, *_correction(homes.get(run), variable, value)))
        except InputError as error:
            faults.append(f"Skipped a correct value: {error}")
    return comments, corrections, faults[:_MOST_QUOTED]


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
    both = some.drop_duplicates("key", keep="last").merge(
        past.drop_duplicates("key", keep="last"), on="key"
    )
    return int((both["verdict_x"] != both["verdict_y"]).sum())


def _problems(lost: pd.DataFrame, said: pd.DataFrame, words: pd.Series) -> list[str]:
    cells = said.loc[lost.index].iloc[:, :-1].to_numpy()
    names = pd.Series([next(filter(None, line), "") for line in cells], lost.index, dtype="str")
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
