"""Finding one record among a workspace's runs, and describing it, flagged or not."""

from pathlib import Path
from typing import Any

from micad.config import InputError, parse_settings
from micad.core.escaping import terminal_text
from micad.report import words
from micad.schemas.columns import ROW
from micad.schemas.summary import SUMMARY, Case, Summary
from micad.store import decisions
from micad.store.database import AMONG
from micad.store.feeds import Feed
from micad.store.ids import INDEX, id_texts, rows_of, sources, write_index
from micad.store.runs import Run

_WORTH_A_TERM = 0.05  # of the record's `micad_score`


def explain(
    feed: Feed, name: str | None, *, run: str | None = None, row: int | None = None
) -> tuple[Summary, list[Case]]:
    """Return the records with the id `name`, or the one at `row`, of the latest run with any."""
    if (name is None) == (row is None):
        raise InputError("Give either a record's id, or its place with --row N.")
    place, looked = str(row if name is None else name).strip(), []
    for each in [feed.workspace.run(run, [feed])] if run else feed.runs()[::-1]:
        state = each.manifest.state if run else each.state  # a superseded run must be named
        if state == "completed" and (each.folder / SUMMARY).exists():
            looked.append(each.name)
            if found := _look_in(each, place, by_id=name is not None):
                return found
    if not looked:
        raise InputError(
            f"The run '{run}' has not scored any records. `micad runs` lists those that have."
            if run
            else f"There is no finished run in {feed.root}. Check --out, or use `micad run`."
        )
    wanted = f"at row {row}" if name is None else f"with the id '{name}'"
    where = f"the run {looked[0]}" if len(looked) == 1 else f"any of the {len(looked)} runs"
    remedy = "Copy the id from the report, or give the record's place with --row N."
    raise InputError(terminal_text(f"There is no scored record {wanted} in {where}. {remedy}"))


def decided(run: Run, row: int) -> list[str]:
    """Return the verdict in force on a record, and then who did what to it."""
    with run.feed.workspace.database() as database:
        known = database.pairs(
            "select key, case_id from sightings join records on id = record"
            " where run = ? and row = ?",
            run.name,
            row,
        )
        keys = list(known) or _keys(run, row)
        events = decisions.timeline(database, run.feed.name, keys, list(known.values()))
        last = f"select verdict, user, taken, max(seq) from verdicts where feed = ? and key {AMONG}"
        given = database.row(last, run.feed.name, keys)
    return ([f"Verdict: {words.verdict(given)}"] if given["verdict"] else []) + [
        f"  {words.moment(taken)}  {user or 'somebody'} {action} {text}".rstrip()
        for taken, user, action, text, _ in events
    ]


def _keys(run: Run, row: int) -> list[str]:
    from micad.store.listed import keys_of

    return list(keys_of(run, [row]).values())


def _rows(run: Run, place: str, *, by_id: bool) -> list[int]:
    """The rows that may be meant. No table is read, so that many runs take no longer than one."""
    if by_id and not (run.folder / INDEX).exists():  # a run of format 1
        write_index(run.folder, run.summary().id)
    if by_id and (rows := rows_of(run.folder, place)) is not None:
        return rows
    return [int(place)] if place.isdecimal() and int(place) < run.manifest.rows["read"] else []


def _look_in(run: Run, place: str, *, by_id: bool) -> tuple[Summary, list[Case]] | None:
    if not (rows := _rows(run, place, by_id=by_id)):
        return None
    summary = run.summary()
    column = summary.id if by_id else None
    stored = {
        case.row: case
        for case in summary.queue
        if case.detail and case.flagged and case.terms and (not column or case.id == place)
    }
    if set(rows) <= stored.keys():
        return summary, [stored[row] for row in rows]
    records, refused = (_read(*each, rows, place) for each in sources(run.folder, column))
    if len(records):
        return summary, _cases(run, summary, records)
    if len(refused):
        cause = f"The run {run.name} rejected it: {refused['reason'][0]}."
        raise InputError(terminal_text(f"The record '{place}' was not scored. {cause}"))
    return None


def _read(file: Path, key: str, column: str | None, rows: list[int], id: str) -> Any:
    """Those of the `rows` that have the id, and not only its hash."""
    from micad.store.records import pick

    found = pick(file, key, rows)
    if column and len(found):
        found = found[[each == id for each in id_texts(found[column]).to_pylist()]]
    return found.reset_index(drop=True)


def _cases(run: Run, summary: Summary, records: Any) -> list[Case]:
    """The run kept no cells for a record that it let pass, so the model is asked again."""

    from micad.model.cases import Cases
    from micad.model_files import load_model
    from micad.schemas.findings import as_text, read_findings, with_texts
    from micad.store.records import pick

    model, rows = load_model(run.model_folder()), records[ROW].to_numpy()
    if run.manifest.kind == "run":  # its model holds only the settings that the fit needed
        model = model.under(parse_settings(run.manifest.settings))
    scores = pick(run.folder / "scores.parquet", "row", rows.tolist())
    judged = model.judge(model.batch(records, own=summary.own, every=True))
    for name in ("reason", "top_variable"):
        scores[name] = scores[name].where(scores["flagged"], judged.rows[name])
    cells = judged.cells.assign(row=rows[judged.cells["row"]])
    cells = cells.assign(**{name: cells[name].map(as_text) for name in ("value", "expected")})
    shares, row = cells["contribution"], cells["row"]
    first = ~row.duplicated()
    # What the values that are not listed contribute goes to the first, as in `cells.parquet`.
    kept = first | (shares > _WORTH_A_TERM * shares.groupby(row).transform("sum"))
    cells["contribution"] += shares.mask(kept, 0).groupby(row).transform("sum") * first
    found = with_texts(judged.findings[:0])
    if (path := run.folder / "findings.parquet").exists():
        found = read_findings(path, rows=rows.tolist())
    cases = Cases(model, records, scores, cells[kept], found, own=summary.own, detailed=len(rows))
    return cases.all()
