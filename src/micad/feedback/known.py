"""Looking up the records that a run's feed knows already, so that they keep their keys."""

import pandas as pd

from micad.data.keys import shape_of
from micad.schemas.columns import ROW
from micad.store.records import pick
from micad.store.runs import Run
from micad.store.stage_files import RECORDS
from micad.store.verdicts import case_records_of_other_shapes, verdicts_of


def known_records(run: Run) -> pd.DataFrame:
    """Return the table from which `KnownRecords` identifies the records of a run that has read.

    It has every record with a verdict. Of those with only a case, it has the ones whose keys were
    made from other columns than this run's: the rest get the same key again by themselves.
    """
    shape = shape_of(pick(run.folder / RECORDS, ROW, []), run.columns())
    in_cases = case_records_of_other_shapes(run.feed, shape)
    return pd.concat([in_cases, verdicts_of(run.feed)[in_cases.columns]], ignore_index=True)
