"""The steps of the rank stage that need all of a batch's findings together.

Each is one piece of work for a worker, so that on a cluster the driver gets only the queue.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from micad.ranking import prevalence
from micad.ranking.queue import queue_of
from micad.schemas.columns import ROW, Column
from micad.schemas.findings import FINDINGS, as_text, read_findings, write_findings
from micad.scoring.filling import most_like_confirmed
from micad.scoring.part_ranking import with_record_ids
from micad.scoring.parts import Parts, part_file
from micad.scoring.steps import grouped_findings, insert_ids
from micad.store.files import atomic
from micad.store.records import pick
from micad.store.stage_files import HELD_BACK


@dataclass
class QueueInputs:
    """What the queue is made of, beside the findings that each part has left in a file.

    Attributes:
        accepted: The number of the batch's records.
        sample: Their `even_sample`.
        scores: Those of the flagged and the rejected rows, by row.
        of_rejected: The findings on the rejected rows, with their `id`.
        review_budget: The number of cases that the report lists.
    """

    columns: list[Column]
    accepted: int
    sample: pd.DataFrame
    scores: pd.Series
    of_rejected: pd.DataFrame
    review_budget: int


@dataclass
class Queue:
    """A batch's cases, and the little of its findings that the summary needs.

    Attributes:
        cases: Every one, best first, as `queue_of` gives them.
        first_findings: Those on the leading records of the cases that the report lists.
        shown: The number of the findings that are shown, by check.
        held_back: The number of the others, by why they are held back.
    """

    cases: pd.DataFrame
    first_findings: pd.DataFrame
    shown: dict[str, int]
    held_back: dict[str, int]


def measure_prevalence(judged: Parts, records: int) -> prevalence.Prevalence:
    """Return how common each kind of finding is, over all the parts of so many `records`."""
    files = [part_file(judged.folder, part, "findings") for part in range(judged.count)]
    tables = [pd.read_parquet(file, columns=prevalence.COLUMNS) for file in files]
    return judged.model().prevalence(_concatenated(tables), records)


def write_queue(parts: Parts, inputs: QueueInputs, folder: Path) -> Queue:
    """Return the queue, having written the findings and the cases into the run's `folder`."""
    all_findings = _concatenated([_findings_of(parts), inputs.of_rejected])
    records_of = partial(pick, parts.records, ROW)
    findings = grouped_findings(
        all_findings, inputs.columns, inputs.sample, inputs.accepted, records_of
    )
    cases = queue_of(findings, inputs.scores)

    room = inputs.review_budget - len(cases)
    if filling := most_like_confirmed(parts, folder, room, excluded_rows=all_findings["row"]):
        findings = pd.concat([findings, filling.findings], ignore_index=True)
        cases = queue_of(findings, pd.concat([inputs.scores, filling.scores]))

    _write_findings(findings, inputs.columns, folder)
    _write_held_back(all_findings, folder)
    with atomic(folder / "work/cases.parquet") as draft:
        cases.to_parquet(draft, index=False)
    return Queue(
        cases,
        first_findings=findings[findings["row"].isin(cases["row"][: inputs.review_budget])],
        shown=findings["check"].value_counts().to_dict(),
        held_back=all_findings["held"].value_counts().to_dict(),
    )


def _findings_of(parts: Parts) -> pd.DataFrame:
    """Return the findings that the parts have left, each with its record's `id`."""
    files = [part_file(parts.folder, part, "findings") for part in range(parts.count)]
    findings = _concatenated([read_findings(file) for file in files])
    id_column = parts.model().recipe.id
    rows = findings["row"].unique().tolist()
    records = (
        pick(parts.records, ROW, rows, [id_column]) if id_column else pd.DataFrame({ROW: rows})
    )
    return with_record_ids(findings, records, id_column)


def _concatenated(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the tables as one. Empty ones are skipped, so that they change no column's type."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _write_held_back(findings: pd.DataFrame, folder: Path) -> None:
    """Write which findings were held back and why, so that an exception's page can list them."""
    held = findings[findings["held"].notna()]
    texts = ["held", "id", "check", "variable", "value"]
    held = held.assign(id=held["id"].map(as_text)).astype(dict.fromkeys(texts, "str"))
    with atomic(folder / HELD_BACK) as draft:
        held[[*texts, "row", "at_stake"]].to_parquet(draft, index=False)


def _write_findings(findings: pd.DataFrame, columns: list[Column], folder: Path) -> None:
    """Write `findings.parquet`. Its ids have their own type, or are text if they have several."""
    table = FINDINGS.validate(findings[list(FINDINGS.columns)])
    id_column = next((column.name for column in columns if column.role == "id"), None)
    if id_column:
        ids = findings["id"].convert_dtypes()
        insert_ids(table, 1, id_column, ids.astype("str") if ids.dtype == object else ids)
    with atomic(folder / "findings.parquet") as draft:
        write_findings(table.sort_values("row", kind="stable"), draft)
