"""From a run's records to what the pages of their parties show: payments, and details."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from micad.schemas.findings import as_text
from micad.schemas.summary import Summary
from micad.store.parties import Dealings, PartyDetail, Payment
from micad.store.records import read_part, read_parts
from micad.store.runs import Run
from micad.store.stage_files import RECORDS

# These limits bound the time that a run spends on the database, and how fast that grows.
_MOST_PAYMENTS = 20_000
MOST_PAYMENTS_OF_A_PARTY = 100
_MOST_DETAILS = 6  # columns
_SAMPLE_ROWS = 5_000  # in which those are looked for
_LONGEST_DETAIL = 200  # characters
# A column is a detail of the parties if most of them keep one value in it, and seldom share that.
_FEWEST_STEADY = 0.8
_FEWEST_VALUES_A_PARTY = 0.5

_IS_IN_A_CASE = "__in_a_case__"  # a column of payments: whether their party has a case
_TIMES = "__times__"  # another: how many records of one table are that payment


@dataclass(frozen=True)
class _Columns:
    """The columns of a table that its parties' pages need."""

    party: str
    date: str
    amount: str
    currency: str | None
    document: str | None
    details: list[str]

    @property
    def of_payment(self) -> list[str]:
        """Those in which the records of one payment agree."""
        names = (self.party, self.date, self.amount, self.currency, self.document)
        return list(dict.fromkeys(filter(None, names)))


def dealings_of(run: Run, summary: Summary, date: str, parties: Collection[str]) -> Dealings:
    """Return the batch's latest payments, and the details that they show of their parties.

    Args:
        date: The column of dates.
        parties: Those with a case. They get the reference's payments too, and where there are too
            many, theirs are kept.
    """
    party, amount = summary.entity or "", summary.amount or ""
    if len({party, date, amount} - {""}) < 3:
        return Dealings()
    reference = run.model_folder() / "reference.parquet"
    details = _detail_columns(read_part(reference, 0)[:_SAMPLE_ROWS], summary)
    columns = _Columns(party, date, amount, summary.currency, summary.number, details)
    names = list(dict.fromkeys([*columns.of_payment, *details]))

    tables = []
    for path in (reference, run.folder / RECORDS):
        latest = None
        for part in read_parts(path, names):
            if not {party, date, amount} <= set(part):
                continue
            part = part.reindex(columns=names).dropna(subset=[party, date, amount])
            part[party] = _as_texts(part[party])
            part[date] = part[date].dt.normalize()
            part[_IS_IN_A_CASE], part[_TIMES] = part[party].isin(parties), 1
            if path == reference:
                part = part[part[_IS_IN_A_CASE]]
            latest = _latest_payments(pd.concat([latest, part]), columns, "sum")
        if latest is not None:
            tables.append(latest)
    if not tables:
        return Dealings()
    # The batch may be the reference, or overlap it.
    payments = _latest_payments(pd.concat(tables), columns, "max")
    payments[date] = payments[date].to_numpy("datetime64[D]").astype(str)
    return Dealings(_as_payments(payments, columns), _details_in(payments, columns))


def _detail_columns(sample: pd.DataFrame, summary: Summary) -> list[str]:
    """Return the columns that describe a party, such as its name, address or bank account."""
    party, details = str(summary.entity), []
    others = {party, summary.id, summary.reference, summary.roles.get("document")}
    for column in summary.columns:
        name = column.name
        if name in others or column.kind in ("number", "date") or not {party, name} <= set(sample):
            continue
        pairs = sample[[party, name]].dropna()
        counts = pairs.groupby(party)[name].agg(["size", "nunique"])
        is_steady = (counts["nunique"][counts["size"] > 1] == 1).mean() >= _FEWEST_STEADY
        is_own = pairs[name].nunique() >= _FEWEST_VALUES_A_PARTY * len(counts)
        if name == summary.entity_name or (is_steady and is_own):
            details.append(name)
    return details[:_MOST_DETAILS]


def _latest_payments(payments: pd.DataFrame, columns: _Columns, merge: str) -> pd.DataFrame:
    """Return the distinct payments within the limits, each with the values of its last record.

    Args:
        merge: The aggregation that gives the _TIMES of equal ones.
    """
    equal = payments.groupby(columns.of_payment, dropna=False, sort=False)
    is_last = (equal.cumcount(ascending=False) == 0).to_numpy()
    payments = payments.assign(**{_TIMES: equal[_TIMES].transform(merge).to_numpy()})[is_last]
    payments = payments.sort_values([_IS_IN_A_CASE, columns.date], kind="stable")
    return payments.groupby(columns.party).tail(MOST_PAYMENTS_OF_A_PARTY).tail(_MOST_PAYMENTS)


def _as_payments(table: pd.DataFrame, columns: _Columns) -> list[Payment]:
    names = [
        columns.party,
        columns.date,
        columns.amount,
        columns.currency,
        columns.document,
        _TIMES,
    ]
    rows = table.reindex(columns=names).to_numpy(object, na_value=None)
    return [
        Payment(party, day, amount, as_text(currency) or "", as_text(document) or "", times)
        for party, day, amount, currency, document, times in rows
    ]


def _details_in(table: pd.DataFrame, columns: _Columns) -> list[PartyDetail]:
    """Return each value that a party has in a column of details, with its first and last day."""
    table, details = table.sort_values(columns.date), []
    for name in columns.details:
        if table[name].notna().any():
            days = table.groupby([columns.party, name])[columns.date].agg(["first", "last"])
            for party, value, first, last in days.reset_index().to_numpy(object):
                text = str(as_text(value))[:_LONGEST_DETAIL]
                details.append(PartyDetail(party, name, text, first, last))
    return details


def _as_texts(values: pd.Series) -> pd.Series:
    """Return a column without blanks as text, in which the number 70007.0 is 70007."""
    return (values.map(as_text) if values.dtype.kind == "f" else values).astype("str")
