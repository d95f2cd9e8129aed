"""The rank stage's work on one part: heed the verdicts, and write its pieces of the outputs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather

from micad.cases.continuing import continue_cases
from micad.data.keys import KnownRecords
from micad.ranking.judged import Judged
from micad.ranking.prevalence import Prevalence
from micad.reading.chunks import ChunkWriter
from micad.schemas.columns import LABEL, ROW, Column
from micad.schemas.findings import read_findings, write_findings
from micad.schemas.outputs import CELLS, SCORES
from micad.schemas.stages import Continuations, EarlierCase
from micad.scoring.judging import PENDING_SCORES
from micad.scoring.parts import Parts, part_file
from micad.scoring.steps import even_sample, flagged_scores, insert_ids
from micad.scoring.tally import Tally
from micad.store.files import atomic
from micad.store.records import EXTRACT_PREFIX, read_arrow_part, to_frame

# Of a part's findings that flag no record, so many have their records in the extracts: as many as
# the database keeps of one such group.
_MOST_QUIET_FINDINGS = 1000


@dataclass(frozen=True)
class RankInputs:
    """What every part is ranked with.

    Attributes:
        judged_folder: Where the micad stage left each part's scores, cells and findings.
        peers_folder: Where the peer-groups stage left its scores.
        seed: Hexadecimal digits that choose the random sample of unflagged records.
        batch_size: The number of the batch's rows, with the rejected ones.
        twin_rows: The rows that the findings on other records name.
        prevalence: How common each kind of finding is in the whole batch.
    """

    judged_folder: Path
    peers_folder: Path
    known_records: KnownRecords
    continued: Continuations
    columns: list[Column]
    seed: str
    batch_size: int
    twin_rows: np.ndarray
    prevalence: Prevalence


@dataclass
class RankedPart:
    """The little of a part that is kept in memory.

    Attributes:
        flagged_scores: By row.
        sample: Its share of the batch's `even_sample`.
        mended: The earlier cases' records that it has put right.
    """

    tally: Tally
    flagged_scores: pd.Series
    sample: pd.DataFrame
    mended: list[EarlierCase]


def rank_part(parts: Parts, part: int, inputs: RankInputs) -> RankedPart:
    """Clear the part's records that have a verdict of normal, and write its pieces and findings."""
    model = parts.model()
    arrow_records = read_arrow_part(parts.records, part)
    records = to_frame(arrow_records)
    judged = _read_judged(part, inputs, records[ROW])
    judged = judged.without_common_flags(inputs.prevalence, model.fitted.ranker)
    scores, cells, findings = judged.rows.reset_index(drop=True), judged.cells, judged.findings
    keys, is_cleared = identify(records, inputs.columns, inputs.known_records)
    keys["flagged"] = scores["flagged"]
    places = pd.Index(records[ROW]).get_indexer([case.row for case in inputs.continued.cases])
    cases = [case for case, place in zip(inputs.continued.cases, places, strict=True) if place >= 0]
    flagged_rows = set(records[ROW][scores["flagged"]]) if cases else set()
    going_on, mended = continue_cases(
        cases, findings, flagged_rows, model.recipe.columns, model.fitted.roles
    )
    for case in going_on:
        _give_key(keys, is_cleared, case)

    cleared_rows = records[ROW][is_cleared]
    scores.loc[is_cleared, ["flagged", "reason"]] = False, ""
    if model.recipe.id and model.recipe.id in records:
        insert_ids(scores, 0, model.recipe.id, records[model.recipe.id])
    scores.insert(0, "row", records[ROW])
    write_piece(keys, parts, part, "keys")
    write_piece(SCORES.validate(scores), parts, part, "scores")
    write_piece(CELLS.validate(cells[~cells["row"].isin(cleared_rows)]), parts, part, "cells")
    with atomic(part_file(parts.folder, part, "findings")) as draft:
        write_findings(findings[~findings["row"].isin(cleared_rows)], draft)

    tally = Tally(model.fitted.ranker, inputs.seed, scores, keys)
    if parts.count > 1:
        quiet_rows = findings["row"][findings["points"] == 0][:_MOST_QUIET_FINDINGS]
        unflagged_rows = np.concatenate([inputs.twin_rows, tally.random_rows, quiet_rows])
        is_listed = scores["flagged"].to_numpy() | np.isin(records[ROW], unflagged_rows)
        write_piece(arrow_records.filter(is_listed), parts, part, f"{EXTRACT_PREFIX}records")
        write_piece(scores[is_listed], parts, part, f"{EXTRACT_PREFIX}scores")
        write_piece(keys[is_listed], parts, part, f"{EXTRACT_PREFIX}keys")
    return RankedPart(
        tally,
        flagged_scores(scores, records[ROW].to_numpy()),
        even_sample(records, inputs.batch_size),
        mended,
    )


def _give_key(keys: pd.DataFrame, is_cleared: pd.Series, case: EarlierCase) -> None:
    """Give a new version the key of its earlier case, and that case's verdict if it has none."""
    place = keys.index[keys["row"].searchsorted(case.row)]
    if is_cleared[place]:  # this very version was dismissed
        return
    keys.loc[place, "key"] = np.uint64(int(case.key, 16))
    if case.verdict:
        keys.loc[place, "label"] = float(case.verdict == "anomaly")
        is_cleared[place] = case.verdict == "normal"


def identify(
    records: pd.DataFrame, columns: list[Column], known_records: KnownRecords
) -> tuple[pd.DataFrame, pd.Series]:
    """Return each record's `key`, `label` and `row`, and whether a verdict of normal clears it.

    A verdict comes before the table's own label, and only a verdict clears a record.
    """
    keys = known_records.identify(records, columns)
    is_cleared = keys["label"] == 0
    if LABEL in records:
        keys["label"] = keys["label"].fillna(records[LABEL])
    return keys.assign(row=records[ROW]), is_cleared


def with_record_ids(
    findings: pd.DataFrame, records: pd.DataFrame, id_column: str | None
) -> pd.DataFrame:
    """Return the findings with their records' ids under `id`, as objects or blanks."""
    ids = records[id_column] if id_column in records else pd.Series(np.nan, records.index)
    ids_by_row = ids.astype(object).set_axis(records[ROW])
    return findings.assign(id=ids_by_row.reindex(findings["row"]).array)


def write_piece(table: pd.DataFrame | pa.Table, parts: Parts, part: int, name: str) -> None:
    """Write one part's piece of the output `name`. It is read once, so not compressed."""
    if isinstance(table, pd.DataFrame):
        table = table.reset_index(drop=True)
    with atomic(part_file(parts.folder, part, name).with_suffix(".arrow")) as draft:
        feather.write_feather(table, draft, compression="uncompressed")


def join(parts: Parts, name: str, folder: Path) -> None:
    """Write all the pieces of the output `name`, in order, as `NAME.parquet` in `folder`."""
    with atomic(folder / f"{name}.parquet") as draft, ChunkWriter(draft) as writer:
        for piece in sorted(parts.folder.glob(f"[0-9]*-{name}.arrow")):
            writer.write(feather.read_table(piece))


def _read_judged(part: int, inputs: RankInputs, rows: pd.Series) -> Judged:
    """Return what the micad stage left of a part, with the peer-groups stage's scores, by ROW."""
    folders = inputs.judged_folder / PENDING_SCORES, inputs.peers_folder
    scores = pd.concat([pd.read_parquet(part_file(folder, part)) for folder in folders], axis=1)
    return Judged(
        scores.set_axis(rows.to_numpy()),
        pd.read_parquet(part_file(inputs.judged_folder, part, "cells")).drop(columns="words"),
        read_findings(part_file(inputs.judged_folder, part, "findings")),
    )
