"""Sums by key against a related table: more billed than ordered, a header unlike its lines."""

from functools import partial
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import (
    Batch,
    CheckAcross,
    Level,
    Outcome,
    Reference,
    Roles,
    Shuffle,
    findings,
    joined,
    written,
)
from micad.checks.history import DATE
from micad.checks.relation.masters import EVIDENCE
from micad.core.encoding import cell_hashes
from micad.core.plain import stored
from micad.data.related import marks
from micad.data.related.lookup import is_summable
from micad.data.related.tables import key_texts
from micad.reading.vocabulary import is_named
from micad.schemas.columns import KEY, ROW, Column
from micad.schemas.recipe import Recipe
from micad.schemas.relation_facts import SumAgainstTable

_SAMPLE_ROWS = 100_000
# Of the keys in the reference: a table's column is a ceiling if this share keep to it, and that
# share reach it or come near; and it is their total if so many equal it.
_KEEP_TO_IT, _REACH_IT, _EQUAL_IT = 0.8, 0.2, 0.9
_NEAR = 0.8  # times the ceiling
_CENT = 0.011  # of rounding, for each record of a sum
_TOLERANCE = 0.005  # the share by which money may exceed a ceiling, for rounding and rates


@stored
class Bound:
    """That the sum of `ours`, over the records of a `key`, keeps to the table's `theirs`.

    Attributes:
        is_total: Whether the sum must equal it, and not only stay within it.
        sign: -1 where the records write as negative what the table does not.
    """

    key: list[str]
    ours: str
    theirs: str
    is_total: bool
    sign: int


@stored
class RelatedSums(CheckAcross):
    """Finds the records by which a key's sum, over this and earlier batches, breaks a `Bound`."""

    name = "related sums"
    remembers = True

    bounds: list[Bound]
    roles: Roles
    identifying: list[str]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Find the bounds that the reference keeps to. Return None if there is none."""
        recipe = reference.recipe
        sample = recipe.longest_with(list(recipe.reference))[-_SAMPLE_ROWS:]
        columns = [column for column in recipe.columns if column.name in sample]
        bounds = []
        for table in dict.fromkeys(column.table for column in columns if column.table):
            of_table = [column for column in recipe.columns if column.table == table]
            if not any(column.own_name in marks.MARKS for column in of_table):
                bounds += _bounds_of(sample, columns, of_table, reference)
        identifying = [c.name for c in columns if not c.table and c.role in ("id", "variable")]
        return cls(bounds, reference.roles, identifying) if bounds else None

    @property
    def needs(self) -> list[str]:
        """The keys, and the columns that are compared."""
        names = (name for bound in self.bounds for name in (*bound.key, bound.ours, bound.theirs))
        return list(dict.fromkeys(names))

    def collect(self, batch: Batch) -> pd.DataFrame:
        """Return for each bound the record's key, value, limit and the worth of one unit."""
        records, money = batch.records, self.roles.money
        dates = records.get(self.roles.date, pd.NaT)
        table = pd.DataFrame({ROW: records[ROW], KEY: batch.record_hashes(self.identifying)})
        table[DATE] = pd.Series(dates, records.index, "datetime64[us]")
        present = records.reindex(columns=self.needs)
        for place, bound in enumerate(self.bounds):
            table[f"key {place}"] = key_texts(present, bound.key)
            table[f"value {place}"] = present[bound.ours] * bound.sign
            table[f"limit {place}"] = present[bound.theirs]
            table[f"name {place}"] = written(present, bound.key[0])
            table[f"worth {place}"] = np.nan
            if money and bound.ours == self.roles.quantity:
                with np.errstate(all="ignore"):
                    worth = money.paid(records).comparable / table[f"value {place}"]
                table[f"worth {place}"] = worth.where(np.isfinite(worth))
            elif money and not is_named(bound.ours, "quantity"):
                table[f"worth {place}"] = money.of(records).scale
        return table

    def shuffles(self) -> list[Shuffle]:
        """Split a large batch by the key of each bound."""
        return [
            Shuffle(partial(_key_hashes, place), partial(self.compare, only=place))
            for place in range(len(self.bounds))
        ]

    def compare(
        self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame, only: int | None = None
    ) -> Outcome:
        """Return the findings on each bound, or on the one at the place `only`."""
        places = [place for place in range(len(self.bounds)) if only in (None, place)]
        return Outcome(joined([self._broken(place, records, history) for place in places]))

    def _broken(self, place: int, records: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
        """Return a finding on each record that takes a sum beyond its bound, or leaves it short."""
        bound = self.bounds[place]
        names = {f"{name} {place}": name for name in ("key", "value", "limit", "name", "worth")}
        table = records[[ROW, DATE, *names]].rename(columns=names)
        table = table.dropna(subset=["key", "value", "limit"]).sort_values([DATE, ROW])
        earlier = history[[f"key {place}", f"value {place}"]].rename(columns=names)
        before = (
            earlier[earlier["key"].isin(table["key"])].groupby("key")["value"].agg(["sum", "count"])
        )
        before = before.reindex(table["key"], fill_value=0).set_axis(table.index)

        by_key = table.groupby("key", sort=False)["value"]
        total, count = (
            before["sum"] + by_key.transform("sum"),
            before["count"] + by_key.transform("size"),
        )
        so_far, limit = before["sum"] + by_key.cumsum(), table["limit"]
        slack = _CENT * count + (0 if bound.is_total else _TOLERANCE * limit.abs())
        # A later credit note may have brought the total back, so that counts as well as the order.
        is_over = (total > limit + slack) & (so_far > limit + slack) & (table["value"] > 0)
        is_short = (
            bound.is_total & (total < limit - slack) & (by_key.cumcount(ascending=False) == 0)
        )
        gaps = np.minimum(table["value"], np.minimum(so_far, total) - limit).where(
            is_over, total - limit
        )

        table = table.assign(
            total=total, records=count, stake=gaps * table["worth"], is_over=is_over
        )
        broken = table[is_over | is_short]
        return findings(
            "related",
            broken[ROW].to_numpy(),
            EVIDENCE,
            level=np.where(broken["is_over"], Level.WRONG.value, Level.LIKELY.value).tolist(),
            variable=bound.ours,
            pattern=bound.theirs,
            at_stake=broken["stake"].to_numpy(),
            facts=[
                SumAgainstTable(
                    bound.key[0], name, bound.ours, round(sum, 6), int(n), bound.theirs, due
                )
                for name, sum, n, due in broken[["name", "total", "records", "limit"]].to_numpy(
                    object
                )
            ],
        )


def _key_hashes(place: int, collected: pd.DataFrame) -> np.ndarray:
    return cell_hashes(collected[f"key {place}"])


def _bounds_of(
    sample: pd.DataFrame, columns: list[Column], of_table: list[Column], reference: Reference
) -> list[Bound]:
    """Return the bounds that one table sets: each of its quantities, and its best sum of money."""
    key, roles = [str(column.joins) for column in of_table if column.joins], reference.roles
    # An order may be billed in parts that are still to come. A document's own lines are all there.
    is_own_document = key[0] in (reference.recipe.id, roles.reference or roles.document)
    is_own_document |= is_named(str(of_table[0].table), "header")
    numbers = [
        c
        for c in columns
        if c.kind == "number" and (is_summable(c.own_name) or c.name == roles.amount)
    ]
    ours = [c.name for c in numbers if not c.table and c.role == "variable"]
    theirs = [c.name for c in numbers if c in of_table]
    if not (ours and theirs and set(key) <= set(sample)):
        return []
    by_key = sample.groupby(key_texts(sample, key).rename("key"))
    sums, limits, counts = by_key[ours].sum(min_count=1), by_key[theirs].first(), by_key.size()

    merits: list[tuple[float, float, Bound]] = []
    for name, other in product(ours, theirs):
        if is_named(name, "quantity") != is_named(other, "quantity"):
            continue
        is_known = sums[name].notna() & limits[other].notna() & (limits[other] != 0)
        sign = -1 if sums[name].median() < 0 < limits[other].median() else 1
        total, limit = sign * sums[name][is_known], limits[other][is_known]
        equal = ((total - limit).abs() <= _CENT * counts[is_known]).mean()
        within = total <= limit * (1 + _TOLERANCE) + _CENT * counts[is_known]
        near = (within & (total >= _NEAR * limit)).mean()
        is_total = bool(equal >= _EQUAL_IT) and is_own_document and not is_named(name, "quantity")
        is_ceiling = name in (roles.amount, roles.quantity) and within.mean() >= _KEEP_TO_IT
        if equal >= _EQUAL_IT or (is_ceiling and near >= _REACH_IT):
            merits.append((equal, near, Bound(key, name, other, is_total, sign)))

    bounds: dict[str, Bound] = {}
    for *_, bound in sorted(merits, key=lambda merit: merit[:2], reverse=True):
        bounds.setdefault(bound.theirs if is_named(bound.ours, "quantity") else "money", bound)
    return list(bounds.values())
