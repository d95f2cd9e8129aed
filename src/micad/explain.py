"""Finding one record among a feed's runs, and describing it, flagged or not.

A case of the queue is read from its run's summary, so pandas and the model are imported only where
another record needs them.
"""

from typing import TYPE_CHECKING

from micad.config import InputError, parse_settings
from micad.core.escaping import terminal_text
from micad.report import words
from micad.schemas.cases import Case
from micad.schemas.columns import ROW
from micad.schemas.summary import SUMMARY, Summary
from micad.store import decisions, ids
from micad.store.cases import SPEAKS_FOR_ROW
from micad.store.database import AMONG
from micad.store.feeds import Feed
from micad.store.levels import move_of
from micad.store.runs import Run

if TYPE_CHECKING:
    import pandas as pd

    from micad.store.listed import FindingsByRow

# A value with less than this share of its record's `micad_score` gets no term of its own.
_LEAST_SHARE_FOR_A_TERM = 0.05


def explain(
    feed: Feed, name: str | None, *, run: str | None = None, row: int | None = None
) -> tuple[Summary, list[Case]]:
    """Return the summary of the latest run that has a record, and the record's case.

    Args:
        name: The record's id. Each record that has it gets a case.
        run: The name of the only run to look in.
        row: The record's place in the table, instead of `name`.
    """
    if (name is None) == (row is None):
        raise InputError("Give either a record's id, or its place with --row N.")
    wanted = str(row if name is None else name).strip()
    searched = []
    for candidate in [feed.workspace.run(run, [feed])] if run else feed.runs_to_search():
        state = candidate.manifest.state if run else candidate.state  # if superseded, it is named
        if state == "completed" and (candidate.folder / SUMMARY).exists():
            searched.append(candidate.name)
            if answer := _look_in(candidate, wanted, by_id=name is not None):
                return answer

    if not searched and run:
        raise InputError(
            f"The run '{run}' has not scored any records. `micad runs` lists those that have."
        )
    if not searched:
        raise InputError(
            f"There is no finished run in {feed.root}. Check --out, or use `micad run`."
        )
    which = f"at row {row}" if name is None else f"with the id '{name}'"
    where = f"the run {searched[0]}" if len(searched) == 1 else f"any of the {len(searched)} runs"
    remedy = "Copy the id from the report, or give the record's place with --row N."
    raise InputError(terminal_text(f"There is no scored record {which} in {where}. {remedy}"))


def decided(run: Run, row: int) -> list[str]:
    """Return lines on why a record's case has moved, its verdict, and who did what to it."""
    with run.feed.workspace.database() as database:
        cases_by_key = database.pairs(
            "select key, case_id from sightings join records on id = record"
            f" where run = ? and row = ? and {SPEAKS_FOR_ROW}",
            run.name,
            row,
        )
        keys = list(cases_by_key) or _keys_in_files(run, row)
        cases = list(cases_by_key.values())
        events = decisions.timeline(database, run.feed.name, keys, cases)
        latest = database.row(
            f"select verdict, user, taken, max(seq) from verdicts where feed = ? and key {AMONG}",
            run.feed.name,
            keys,
        )
        lines = []
        for case in database.rows(f"select * from cases where id {AMONG}", cases):
            if move := move_of(database, case):
                lines.append(words.move_line(case, move))
    if latest["verdict"]:
        lines.append(f"Verdict: {words.verdict(latest)}")
    for taken, user, action, text, *_ in events:
        lines.append(f"  {words.moment(taken)}  {user or 'somebody'} {action} {text}".rstrip())
    return lines


def _keys_in_files(run: Run, row: int) -> list[str]:
    """Return a list with the key of a record that is in no case, from the run's files."""
    from micad.store.listed import keys_of

    return list(keys_of(run, [row]).values())


def _look_in(run: Run, wanted: str, *, by_id: bool) -> tuple[Summary, list[Case]] | None:
    """Return the run's summary and its cases for an id or a row; None if it has no such record.

    Raises InputError if the run rejected the record.
    """
    rows = _candidate_rows(run, wanted, by_id=by_id)
    if not rows:
        return None
    summary = run.summary()
    id_column = summary.id if by_id else None
    complete_cases = {
        case.row: case
        for case in summary.queue
        if case.detail and case.flagged and case.terms and (not id_column or case.id == wanted)
    }
    if set(rows) <= complete_cases.keys():
        return summary, [complete_cases[row] for row in rows]

    records = _read_records(ids.scored_file(run.folder, id_column), rows, wanted)
    if len(records):
        return summary, _cases_from_model(run, summary, records)
    rejected = _read_records(ids.rejected_file(run.folder, id_column), rows, wanted)
    if len(rejected):
        cause = f"The run {run.name} rejected it: {rejected['reason'][0]}."
        raise InputError(terminal_text(f"The record '{wanted}' was not scored. {cause}"))
    return None


def _candidate_rows(run: Run, wanted: str, *, by_id: bool) -> list[int]:
    """Return the rows that may be meant, without reading a table. With no ids, an id is a row."""
    if by_id:
        if not (run.folder / ids.INDEX).exists():  # a run of format 1
            ids.write_index(run.folder, run.summary().id)
        rows = ids.candidate_rows(run.folder, wanted)
        if rows is not None:
            return rows
    is_row = wanted.isdecimal() and int(wanted) < run.manifest.rows["read"]
    return [int(wanted)] if is_row else []


def _read_records(file: ids.RecordFile, rows: list[int], id: str) -> "pd.DataFrame":
    """Return the file's records at `rows`; if it has an id column, only those with this `id`."""
    from micad.store.records import pick

    records = pick(file.path, file.row_column, rows)
    if file.id_column and len(records):
        texts = ids.id_texts(records[file.id_column]).to_pylist()
        records = records[[text == id for text in texts]]
    return records.reset_index(drop=True)


def _cases_from_model(run: Run, summary: Summary, records: "pd.DataFrame") -> list[Case]:
    """Return the cases of scored records, which are judged again for their cells.

    A run keeps neither cells nor a reason for a record that it does not flag.
    """
    from micad.cases.building import CaseBuilder
    from micad.cases.explaining import CaseExplainer
    from micad.model_files import load_model
    from micad.scoring.judging import stored_cells
    from micad.store.listed import read_findings_by_row, scores_by_row, twin_rows
    from micad.store.records import pick

    model = load_model(run.model_folder())
    if run.manifest.kind == "run":  # its model holds only the settings that the fit needed
        model = model.with_settings(parse_settings(run.manifest.settings))
    judged = model.judge(model.batch(records, own=summary.own, every=True))

    rows = records[ROW].tolist()
    scores = pick(run.folder / "scores.parquet", "row", rows)
    for name in ("reason", "top_variable"):
        scores[name] = scores[name].where(scores["flagged"], judged.rows[name])
    findings = read_findings_by_row(run, rows)
    _mark_findings_in_new_reasons(findings, scores, judged.findings)
    twins = pick(run.work / "records.parquet", ROW, twin_rows(findings))

    builder = CaseBuilder(
        findings,
        scores_by_row(scores),
        [records, twins],
        model.recipe.columns,
        model.recipe.id,
        summary.money_columns,
    )
    cells = _main_cells(stored_cells(judged.cells, records))
    explainer = CaseExplainer(model, builder, records, cells, own=summary.own, detailed=len(rows))
    return [explainer.explained(builder.for_record(row)) for row in rows]


def _mark_findings_in_new_reasons(
    findings: "FindingsByRow", scores: "pd.DataFrame", new_findings: "pd.DataFrame"
) -> None:
    """Set `in_reason` of the unflagged records' stored findings, by the reasons that they have now.

    The `row` of `new_findings` is a place in `scores`.
    """
    stated = new_findings[new_findings["in_reason"]].fillna({"variable": ""})
    stated_cells = set(zip(stated["row"], stated["check"], stated["variable"], strict=True))
    for place, row in scores["row"][~scores["flagged"]].items():
        for finding in findings[row]:
            cell = place, finding["check"], finding["variable"] or ""
            finding["in_reason"] = cell in stated_cells


def _main_cells(cells: "pd.DataFrame") -> "pd.DataFrame":
    """Return each record's first cell and its other large ones, as `cells.parquet` would.

    What the remaining cells contribute goes to the first, so that the sum stays the same.
    """
    contributions, rows = cells["contribution"], cells["row"]
    is_first = ~rows.duplicated()
    totals = contributions.groupby(rows).transform("sum")
    is_main = is_first | (contributions > _LEAST_SHARE_FOR_A_TERM * totals)
    remainders = contributions.mask(is_main, 0).groupby(rows).transform("sum")
    return cells.assign(contribution=contributions + remainders.where(is_first, 0))[is_main]
