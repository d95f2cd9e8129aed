"""The findings table, from the checks that make it to `findings.parquet`.

A check's findings hold `facts`, and `cause_facts` where several have one cause. Those that are
shown are then worded: `message`, `cause` and `group` take the place of those two columns.
docs/outputs.md describes the columns of the file.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandera.pandas import Check, Column, DataFrameSchema

from micad.schemas.facts import Facts, ReadyMade, cause_id, from_json, to_json
from micad.schemas.outputs import id_name

# Evidence is log P(what was seen | a fault) - log P(what was seen | no fault).
CERTAIN = 20.0  # the evidence of what is a fault by definition, such as a broken rule
# The evidence that flags a record under the default false_alarm_rate: odds of 100, and a margin.
STRONG = float(np.log(100) + 0.8)

# A record's reason says its strongest findings: so many at most, of those that have this share
# of the strongest one's points.
MOST_IN_REASON = 3
LEAST_SHARE_IN_REASON = 0.3


class Subject(StrEnum):
    """What a finding is about."""

    CELL = "cell"
    RECORD = "record"
    DOCUMENT = "document"
    PARTY = "party"


class Level(StrEnum):
    """How sure it is that a case is worth opening. The queue has them in this order."""

    WRONG = "wrong"  # the table contradicts itself
    LIKELY = "likely"  # no ordinary explanation was found
    UNUSUAL = "unusual"  # large or rare, and mostly in order


LEVELS = [level.value for level in Level]
BROKEN_FORMULA = "formula"  # the `pattern` of a value that breaks an exact rule
FAR_OFF = "far off"  # and that of a number that is several times too large or too small
NONE_LIKELY = "none likely"  # a known level of a category, where no other is likely either
PER_KEY = "per key"  # begins the pattern of findings that count once for each of their causes
SAME_NUMBER, CLOSE_NUMBER = "invoice", "number"  # and those of duplicates by their invoice numbers

FINDINGS = DataFrameSchema(
    {
        "row": Column("int64", Check.ge(0)),
        "check": Column(str),
        "variable": Column(str, nullable=True),
        "value": Column(str, nullable=True),
        "expected": Column(str, nullable=True),
        "confidence": Column(float, Check.in_range(0, 1), nullable=True),
        "evidence": Column(float),
        "at_stake": Column(float, nullable=True),
        "related": Column(object, nullable=True),
        "group": Column(str, nullable=True),
        "message": Column(str, Check.str_length(min_value=1)),
        "points": Column(float, Check.ge(0)),
        "subject": Column(str, Check.isin([subject.value for subject in Subject])),
        "cause": Column(str, nullable=True),
        "in_reason": Column(bool),
        "level": Column(str, Check.isin(LEVELS)),
    },
    name="findings",
)


class _Field(NamedTuple):
    """A column of the findings that a check returns."""

    default: Any
    dtype: Any


_FIELDS = {
    "row": _Field(0, "int64"),  # the record's place in `Batch.records`
    "check": _Field(None, object),
    "subject": _Field(None, object),
    "variable": _Field(None, object),
    "evidence": _Field(np.nan, float),
    "level": _Field(Level.UNUSUAL.value, object),  # the highest that it may get, if it is rare
    "pattern": _Field("", object),  # tells apart the kinds of one check's findings on one variable
    "facts": _Field(None, object),  # None until `Check.describe`, if they are costly to work out
    "cause_facts": _Field(None, object),  # equal for findings that are to be one case
    "expected": _Field(None, object),
    "low": _Field(np.nan, float),  # the range around `expected`
    "high": _Field(np.nan, float),
    "confidence": _Field(np.nan, float),  # the chance that `expected` is exactly right
    "at_stake": _Field(np.nan, float),
    "related": _Field(None, object),  # a list of the other records concerned
    "about": _Field(None, object),  # a list of the variables behind a finding on the whole record
    "counted": _Field(np.nan, float),  # its part of the check's own term of the score, if any
    "weight": _Field(1.0, float),  # 0 for what runs through a column, and so flags no record
}
_NO_FINDINGS = pd.DataFrame({name: pd.Series(dtype=field.dtype) for name, field in _FIELDS.items()})

FACT_COLUMNS = ["facts", "cause_facts"]
_TEXT_COLUMNS = (
    *("check", "subject", "variable", "value", "expected"),
    *("cause", "group", "message", "held", "level", "pattern"),
)
_RELATED_TYPE = pa.struct(
    {"run": pa.string(), "row": pa.int64(), "id": pa.string(), "values": pa.string()}
)
_LIST_TYPES = {"related": pa.list_(_RELATED_TYPE), "about": pa.list_(pa.string())}


def findings(
    check: Any = "",
    rows: Any = (),
    evidence: Any = (),
    *,
    message: Any = None,
    group: Any = None,
    **fields: Any,
) -> pd.DataFrame:
    """Return a table of findings. Each argument is one value for all rows, or one for each.

    Args:
        check: The name under which the findings are shown.
        rows: The places of their records.
        evidence: The log likelihood ratio of a fault.
        message: A ready-made sentence, in place of `facts`.
        group: A ready-made description of a cause, in place of `cause_facts`.
        fields: Any other columns of `_FIELDS`. Unless `subject` is given, a finding is about a
            cell if it names a `variable`, and otherwise about its record.
    """
    if not len(rows):
        return _NO_FINDINGS.copy()
    given = {"row": np.asarray(rows), "check": check, "evidence": evidence, **fields}
    if message is not None:
        given["facts"] = _ready_made(message)
    if group is not None:
        given["cause_facts"] = _ready_made(group)
    assert given.keys() <= _FIELDS.keys()

    index = pd.RangeIndex(len(rows))
    columns = {}
    for name, field in _FIELDS.items():
        values = given.get(name, field.default)
        if isinstance(values, pd.Series | pd.Index):
            values = values.to_numpy(field.dtype, na_value=field.default)
        elif isinstance(values, Level):
            values = values.value
        elif values is None or isinstance(values, Facts):
            values = np.full(len(index), values, object)
        columns[name] = pd.Series(values, index, field.dtype)
    if "subject" not in given:
        columns["subject"] = _default_subjects(columns["variable"])
    return pd.DataFrame(columns)


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return several tables of findings as one."""
    filled = [table for table in tables if len(table)]
    return pd.concat(filled or tables[:1] or [findings()], ignore_index=True)


def main_variables(findings: pd.DataFrame) -> pd.Series:
    """Return each finding's variable, or else the first of those that it is `about`."""
    first_about = findings["about"].map(lambda names: names[0], na_action="ignore")
    return findings["variable"].fillna(first_about)


def level_ranks(levels: pd.Series) -> np.ndarray:
    """Return each level's place in the queue's order, where `wrong` is 0."""
    return pd.Index(LEVELS).get_indexer(levels)


def leading_findings(findings: pd.DataFrame) -> pd.DataFrame:
    """Return each record's leading finding: the strongest of those with the highest level."""
    points, ranks = findings["points"], level_ranks(findings["level"])
    order = np.lexsort((-points, ranks, points == 0, findings["row"]))
    return findings.take(order).drop_duplicates("row")


def map_facts(function: Callable[[Facts], str], column: Iterable[Any]) -> list[str | None]:
    """Return `function` of each entry of a column of facts, and None where there are none.

    A fault that runs through a column gives very many findings that share one object, so each
    object is converted once.
    """
    by_identity: dict[int, str] = {}
    results: list[str | None] = []
    for facts in column:
        if isinstance(facts, Facts) and id(facts) not in by_identity:
            by_identity[id(facts)] = function(facts)
        results.append(by_identity.get(id(facts)))
    return results


def as_text(value: Any) -> str | None:
    """Return a number, a date or a category as text that parses back exactly; None if blank."""
    if value is None or pd.isna(value):
        return None
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, pd.Timestamp):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def with_texts(found: pd.DataFrame) -> pd.DataFrame:
    """Return findings with what was expected as text, and the same types whatever they hold."""
    found = found.assign(expected=[as_text(value) for value in found["expected"]])
    return found.astype({name: "str" for name in _TEXT_COLUMNS if name in found})


def write_findings(found: pd.DataFrame, path: Path) -> None:
    """Write findings as Parquet, whether or not they are worded. Facts are stored as JSON."""
    table = with_texts(found)
    if "message" not in table:
        for name in FACT_COLUMNS:
            table[name] = pd.array(map_facts(to_json, table[name]), dtype="str")
    arrays = {
        name: pa.array(table[name], _LIST_TYPES.get(name), from_pandas=True) for name in table
    }
    pq.write_table(pa.table(arrays), path, compression="zstd")


def read_findings(
    path: Path, first: int = 0, last: int = 2**62, rows: list[int] | None = None
) -> pd.DataFrame:
    """Return the findings on the rows from `first` to `last`, or on some `rows`."""
    filters = [("row", "in", rows)] if rows else [("row", ">=", first), ("row", "<=", last)]
    stored = pq.read_table(path, filters=filters)
    table = stored.to_pandas()
    for name in _LIST_TYPES.keys() & set(table):
        table[name] = pd.Series(stored[name].to_pylist(), dtype=object)
    if "message" not in table:
        parse = cache(from_json)
        for name in FACT_COLUMNS:
            facts = [parse(text) if text else None for text in stored[name].to_pylist()]
            table[name] = pd.Series(facts, dtype=object)
    elif "in_reason" not in table:
        table = _upgraded(table)
    if "level" not in table:  # a file of micad 0.2, which had no levels
        table = table.assign(level=Level.UNUSUAL.value, pattern="")
    return table


def _ready_made(sentences: Any) -> Any:
    """Return one sentence as facts, or several as a list of facts, with None for a null."""
    if isinstance(sentences, str):
        return ReadyMade(sentences)
    return [ReadyMade(text) if isinstance(text, str) else None for text in sentences]


def _default_subjects(variables: pd.Series) -> pd.Series:
    """Return `cell` for each finding that names a variable, and `record` for the others."""
    subjects = np.array([Subject.RECORD.value, Subject.CELL.value], dtype=object)
    return pd.Series(subjects[variables.notna().to_numpy(int)], variables.index, object)


def _upgraded(table: pd.DataFrame) -> pd.DataFrame:
    """Return the findings of a file of micad 0.2, with the columns that it lacks.

    Such a file holds sentences and no facts, so each sentence stands for its facts.
    """
    added = ("subject", "cause", "level")
    table = table.rename(columns={name: id_name(name, added) for name in added})  # an id column
    is_changed_detail = (table["check"] == "history") & table["variable"].notna()
    is_about_party = table["check"].isin(["lean", "burst", "digits"]) | is_changed_detail
    subjects = _default_subjects(table["variable"]).mask(is_about_party, Subject.PARTY.value)
    table["subject"] = subjects.astype("str")
    if "points" not in table:  # the findings of the checks across records, not yet judged
        for name, sentences in (("facts", "message"), ("cause_facts", "group")):
            table[name] = pd.Series(_ready_made(table.pop(sentences)), dtype=object)
        return table

    causes = {group: cause_id(ReadyMade(group)) for group in table["group"].dropna().unique()}
    ranked = table[table["points"] > 0].sort_values("points", ascending=False, kind="stable")
    strongest = ranked.groupby("row")["points"].transform("first")
    main = ranked[ranked["points"] >= LEAST_SHARE_IN_REASON * strongest]
    main = main.drop_duplicates(["row", "message"]).groupby("row").head(MOST_IN_REASON)
    return table.assign(
        cause=table["group"].map(causes).astype("str"), in_reason=table.index.isin(main.index)
    )
