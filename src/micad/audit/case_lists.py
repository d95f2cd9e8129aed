"""The cases of a population, and all that people did to them, as tables."""

from sqlite3 import Cursor

import pandas as pd

from micad.audit.population import Population
from micad.store.cases import SAMPLE
from micad.store.database import AMONG
from micad.store.standing import STANDS

_OF_RECORD = "feed = records.feed and key = records.key"
_CASE_RECORDS = f"""
    select case_id as "case", sightings.run, sightings.row, name as record, level, status,
        json_extract(details, '$.reason') as reason, records.stake as "at stake", records.verdict,
        last.user as "by", last.taken as "when",
        (select group_concat(variable || ' = ' || value, '; ') from (
            select variable, value, max(seq) from corrections where {_OF_RECORD} group by variable
        )) as corrections,
        assignee, (select why from exceptions where id = exception) as exception, records.key
    from sightings join records on records.id = sightings.record
    join cases on cases.id = case_id join evidence on evidence.id = records.id
    left join verdicts last on records.verdict not null
        and last.seq = (select max(seq) from verdicts where {_OF_RECORD})
    where sightings.run {AMONG} and cases.kind != '{SAMPLE}'
    order by tier desc, cases.stake desc, case_id, records.id"""
_ACTIONS = f"""
    select taken as "when", user as "by",
        coalesce(case_id, (select case_id from records where feed = e.feed and key = e.key))
        as "case", action, text, iif({STANDS}, '', 'undone') as standing
    from events e where feed = ? and (case_id {AMONG} or key {AMONG}) order by seq"""


def cases_and_actions(population: Population) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each record of each case, and one for each action on those cases."""
    run, origins = population.run, population.origins
    with run.feed.workspace.database() as database:
        cases = _table(database.do(_CASE_RECORDS, sorted({run.name, *origins["run"]})))
        is_wanted = cases.set_index(["run", "row"]).index.isin(pd.MultiIndex.from_frame(origins))
        if not population.period:  # a rejected row has a case, but is no record
            is_wanted |= cases["run"] == run.name
        cases = cases[is_wanted].drop_duplicates(["case", "run", "row"])
        about = cases["case"].unique().tolist(), cases.pop("key").dropna().tolist()
        return cases, _table(database.do(_ACTIONS, run.feed.name, *about))


def _table(cursor: Cursor) -> pd.DataFrame:
    return pd.DataFrame(map(tuple, cursor), columns=[name for name, *_ in cursor.description])
