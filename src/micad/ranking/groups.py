"""Finding a common cause for findings of one kind, so that they are one case."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc

from micad import wording
from micad.ranking.documents import one_case_a_document
from micad.schemas.columns import ROW, Column
from micad.schemas.facts import (
    CommonFinding,
    Facts,
    NoneLikely,
    SharedPeriod,
    SharedValue,
    cause_id,
)
from micad.schemas.findings import NONE_LIKELY, main_variables

_KIND = ["check", "variable", "level"]
_FEWEST_FINDINGS = 3  # of one kind, for a group; fewer are as quickly decided one by one
_FEWEST_BROKEN = 10  # the same for one of the user's own rules, whose every breach matters
_MOST_FINDINGS = 20_000  # that are searched for a cause, which bounds the time
_MOST_GROUPS = 10  # of one kind, which bounds it too
_BY_CHANCE = 1e-4  # the chance that so many findings share a value or a period by accident
# A value or a period explains findings only if at least one in so many of its records has one.
_EXPLAINS_ONE_IN = 10
# A period has ended if the records after it are more than one for so many within it.
_ENDED_ONE_IN = 10


class _Period(NamedTuple):
    """A stretch of time. `last` is None if it runs to the end of the batch."""

    first: date
    last: date | None


class _Candidate(NamedTuple):
    """A value of a column that many findings share, and the chance that they do by accident."""

    p_value: float
    column: str
    value: object


def with_groups(
    found: pd.DataFrame,
    columns: list[Column],
    sample: pd.DataFrame,
    size: int,
    records_of: Callable[[list[int]], pd.DataFrame],
) -> pd.DataFrame:
    """Return the findings, with a `cause` and a `group` also where their check gave none.

    Findings of one check, variable and level have one cause where they have the same wrong value,
    or share a category or a stretch of time far more than the batch's records do. What is left on
    the lines of one document is one case.

    Args:
        found: Worded findings.
        sample: An even sample of the batch's records.
        size: The number of records in the batch.
        records_of: Returns the batch's records with these values of ROW.
    """
    findings = _without_small_rule_groups(found.reset_index(drop=True))
    findings = _with_causes(findings, columns, sample, size, records_of)
    return one_case_a_document(_one_case_a_common_kind(findings))


def _one_case_a_common_kind(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the findings with one cause for all of a check and variable that are too common.

    If they share one already, they keep it.
    """
    common = findings[_is_common(findings)]
    findings = findings.copy()
    for (check, variable), alike in common.groupby(["check", main_variables(common).fillna("")]):
        if alike["cause"].isna().any() or alike["cause"].nunique() > 1:
            is_vague = (alike["pattern"] == NONE_LIKELY).all()
            cause = NoneLikely(variable) if is_vague else CommonFinding(check, variable or None)
            findings.loc[alike.index, ["cause", "group"]] = cause_id(cause), wording.sentence(cause)
    return findings


def _is_common(findings: pd.DataFrame) -> pd.Series:
    """Return True for each finding that is too common to flag its record. A rejected row is not."""
    return findings.get("is_common", pd.Series(False, findings.index)).eq(True)


def _with_causes(
    findings: pd.DataFrame,
    columns: list[Column],
    sample: pd.DataFrame,
    size: int,
    records_of: Callable[[list[int]], pd.DataFrame],
) -> pd.DataFrame:
    """Return the findings with the causes that a search finds. See `with_groups` for the rest."""
    ungrouped = _ungrouped(findings)
    if ungrouped.empty:
        return findings

    records = records_of(sorted(set(ungrouped["row"]))).set_index(ROW)
    ungrouped = ungrouped[ungrouped["row"].isin(records.index)]  # a rejected row has no values
    kinds: dict[str, str] = {
        column.name: column.kind
        for column in columns
        if column.role == "variable" and column.name in sample
    }
    search = _CauseSearch(kinds, sample, size / len(sample))
    causes, groups = findings["cause"].astype(object), findings["group"].astype(object)
    for (check, variable, _), alike in ungrouped.groupby(_KIND):
        their_records = records.reindex(alike["row"]).set_axis(alike.index)
        if check == "type":  # a cell that could not be read is a blank in the records alone
            their_records[variable] = alike["value"]
        for members, cause in search.causes(their_records, variable):
            causes[members] = cause_id(cause)
            groups[members] = wording.sentence(cause)
    return findings.assign(cause=causes.astype("str"), group=groups.astype("str"))


def _without_small_rule_groups(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the findings, with no cause where only a few records break a rule."""
    sizes = findings["cause"].map(findings["cause"].value_counts())
    is_small = (findings["check"] == "rule") & (sizes < _FEWEST_BROKEN)
    return findings.assign(
        cause=findings["cause"].mask(is_small), group=findings["group"].mask(is_small)
    )


def _ungrouped(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the findings with points and no cause, where enough are of one check and variable."""
    # A record that is rare as a whole goes by the variable in which it is rarest.
    rarest = main_variables(findings[findings["check"] == "rarity"])
    findings = findings.assign(variable=findings["variable"].fillna(rarest))
    had_points = (findings["points"] > 0) | _is_common(findings)
    findings = findings[findings["cause"].isna() & had_points & findings["variable"].notna()]
    sizes = findings.groupby(_KIND)["row"].transform("size")
    return findings[sizes >= _FEWEST_FINDINGS][:_MOST_FINDINGS]


@dataclass
class _CauseSearch:
    """Compares the records that have a finding with the batch as a whole.

    Attributes:
        kinds: The kind of each variable.
        sample: An even sample of the batch.
        weight: How many of the batch's records each one of the sample stands for.
    """

    kinds: dict[str, str]
    sample: pd.DataFrame
    weight: float

    def causes(self, records: pd.DataFrame, wrong: str) -> Iterator[tuple[pd.Index, Facts]]:
        """Yield each cause among `records`, whose variable `wrong` has a finding, with its members.

        The likeliest shared value is taken out again and again, while one is beyond chance. What
        is left may still share a period.
        """
        columns = [name for name, kind in self.kinds.items() if kind == "category" or name == wrong]
        dates = [name for name, kind in self.kinds.items() if kind == "date" and name != wrong]
        for _ in range(_MOST_GROUPS):
            columns = [name for name in columns if _mode(records[name])[1] >= _FEWEST_FINDINGS]
            candidates = list(filter(None, (self._candidate(records[name]) for name in columns)))
            if not candidates:
                break
            # On a tie, another column says more about the cause than the wrong value itself.
            best = min(candidates, key=lambda shared: (shared.p_value, shared.column == wrong))
            members = records[_equals(records[best.column], best.value)]
            peers = self.sample[_equals(self.sample[best.column], best.value)]
            first, last = _first_period(members, peers, dates, weight=0.0) or (None, None)
            yield members.index, SharedValue(wrong, best.column, best.value, first, last)
            records = records.drop(members.index)
        period = _first_period(records, self.sample, dates, self.weight)
        if period:
            yield records.index, SharedPeriod(wrong, period.first, period.last)

    def _candidate(self, values: pd.Series) -> _Candidate | None:
        """Return the commonest of these values of one column, if it explains their findings."""
        column = str(values.name)
        value, count = _mode(values)
        holders = _equals(self.sample[column], value).sum()
        share = (holders + 1) / (len(self.sample) + 1)
        p_value = betainc(count, len(values) - count + 1, share)  # the binomial tail
        if count < holders * self.weight / _EXPLAINS_ONE_IN:
            return None
        corrected = p_value * self.sample[column].nunique()  # by Bonferroni
        return _Candidate(float(p_value), column, value) if corrected < _BY_CHANCE else None


def _first_period(
    records: pd.DataFrame, peers: pd.DataFrame, dates: list[str], weight: float
) -> _Period | None:
    """Return the period of the first of the columns `dates` in which the records bunch."""
    periods = (_bunched_period(records[name], peers[name], weight) for name in dates)
    return next(filter(None, periods), None)


def _bunched_period(dates: pd.Series, usual: pd.Series, weight: float) -> _Period | None:
    """Return the period of `dates`, if it is too short to be a chance draw from the `usual` ones.

    Each usual date stands for `weight` records. With a weight of 0, the period need not explain
    the findings by itself.
    """
    if len(dates) < _FEWEST_FINDINGS or dates.isna().any() or usual.isna().all():
        return None
    first, last = dates.min(), dates.max()
    is_inside = usual.between(first, last)
    # Two of the dates set the period's ends, and each of the others falls inside it by chance.
    log_chance = np.log(max(is_inside.mean(), 1e-9)) * (len(dates) - 2)
    if log_chance > np.log(_BY_CHANCE):
        return None
    if len(dates) < is_inside.sum() * weight / _EXPLAINS_ONE_IN:
        return None
    has_ended = (usual > last).sum() > is_inside.sum() / _ENDED_ONE_IN
    return _Period(first.date(), last.date() if has_ended else None)


def _mode(values: pd.Series) -> tuple[object, int]:
    """Return the commonest value, which is None for a blank, and its count."""
    commonest = Counter(values.to_numpy(object, na_value=None)).most_common(1)
    return commonest[0] if commonest else (None, 0)


def _equals(values: pd.Series, value: object) -> pd.Series:
    """Return where `values` equal `value`. A blank equals a blank."""
    return values.isna() if pd.isna(value) else values == value
