"""Findings with one cause are one case, described by what they share."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.special import betainc

from micad.core.wording import show
from micad.schemas.columns import ROW, Column

_FEWEST = 5  # findings of one kind, from which a common cause is looked for
_MANY_BROKEN = 10
_MOST_LOOKED_AT = 20_000
_BY_CHANCE = 1e-4  # that so many share a value, after Bonferroni's correction
_MOST_GROUPS = 10  # of one kind


def with_groups(
    found: pd.DataFrame,
    columns: list[Column],
    sample: pd.DataFrame,
    size: int,
    records_of: Callable[[list[int]], pd.DataFrame],
) -> pd.DataFrame:
    """Return the findings, with a `group` also for those that their check left on their own.

    Findings of one check on one variable are a group where they have the same wrong value, or
    share a category or a stretch of time far more than a `sample` of the batch's `size` records.
    """
    found = found.reset_index(drop=True)
    # A few records that break a rule are decided one by one.
    sizes = found["group"].map(found["group"].value_counts())
    found["group"] = found["group"].mask((found["check"] == "rule") & (sizes < _MANY_BROKEN))
    # A record that is rare as a whole goes by the variable in which it is rarest.
    rarest = found["about"][found["check"] == "rarity"].map(lambda names: names[0], "ignore")
    loose = found.assign(variable=found["variable"].fillna(rarest))
    loose = loose[loose["group"].isna() & (loose["points"] > 0) & loose["variable"].notna()]
    loose = loose[loose.groupby(["check", "variable"])["row"].transform("size") >= _FEWEST]
    loose = loose[:_MOST_LOOKED_AT]
    if loose.empty:
        return found
    records = records_of(sorted(set(loose["row"]))).set_index(ROW)
    kinds: dict[str, str] = {
        c.name: c.kind for c in columns if c.role == "variable" and c.name in sample
    }
    groups = found["group"].astype(object)
    for (_, name), some in loose.groupby(["check", "variable"]):
        own = records.reindex(some["row"]).set_axis(some.index)
        for members, shared in _causes(own, name, kinds, sample, size / len(sample)):
            groups[members] = f"{name} looks wrong, {shared}"
    return found.assign(group=groups.astype("str"))


def _causes(
    records: pd.DataFrame, wrong: str, kinds: dict[str, str], sample: pd.DataFrame, weight: float
) -> Iterator[tuple[pd.Index, str]]:
    """Take out the likeliest cause again and again, while one is beyond chance."""
    names = [name for name, kind in kinds.items() if kind == "category" or name == wrong]
    dates = [name for name, kind in kinds.items() if kind == "date" and name != wrong]
    for _ in range(_MOST_GROUPS):
        names = [name for name in names if _mode(records[name])[1] >= _FEWEST]
        leads = [lead for name in names if (lead := _commonest(records, name, sample, weight))]
        if not leads:
            break
        _, name, value = min(leads, key=lambda lead: (lead[0], lead[1] == wrong))
        members, peers = records[_equal(records[name], value)], sample[_equal(sample[name], value)]
        since = next(filter(None, (_since(members[d], peers[d]) for d in dates)), "")
        yield members.index, f"all with {name} = {show(value, name)}{since}"
        records = records.drop(members.index)
    since = next(filter(None, (_since(records[d], sample[d], weight) for d in dates)), "")
    if since:
        yield records.index, f"all{since}"


def _commonest(
    records: pd.DataFrame, name: str, sample: pd.DataFrame, weight: float
) -> tuple[float, str, object] | None:
    """The binomial tail of the value that most records share, if it explains them.

    It does where a tenth or more of the records with that value have the finding.
    """
    value, count = _mode(records[name])
    holders = _equal(sample[name], value).sum()
    tail = betainc(count, len(records) - count + 1, (holders + 1) / (len(sample) + 1))
    explains = count >= holders * weight / 10 and tail * sample[name].nunique() < _BY_CHANCE
    return (float(tail), name, value) if explains else None


def _mode(values: pd.Series) -> tuple[object, int]:
    return next(iter(Counter(values.to_numpy(object, na_value=None)).most_common(1)), (None, 0))


def _since(dates: pd.Series, usual: pd.Series, weight: float = 0.0) -> str:
    """` since 2026-03-03`, where the dates lie in a stretch that chance does not explain."""
    if len(dates) < _FEWEST or dates.isna().any() or usual.isna().all():
        return ""
    first, last = dates.min(), dates.max()
    inside = usual.between(first, last)
    if np.log(max(inside.mean(), 1e-9)) * (len(dates) - 2) > np.log(_BY_CHANCE):
        return ""
    if len(dates) < inside.sum() * weight / 10:
        return ""
    ended = (usual > last).sum() > inside.sum() / 10
    return f" from {first.date()} to {last.date()}" if ended else f" since {first.date()}"


def _equal(values: pd.Series, value: object) -> pd.Series:
    return values.isna() if pd.isna(value) else values == value
