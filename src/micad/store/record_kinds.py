"""A kind of record that can be declared fine, and which stored records are of that kind."""

import json
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, model_validator

from micad.config.reading import Kind as ColumnKind
from micad.schemas.columns import is_in_scope
from micad.store.database import AMONG, Database

# These checks see the same fault from different sides, so an exception from one is from all. A
# kind names them together as `value`.
VALUE_CHECKS = [
    "value",
    "amount",
    "item",
    "history",
    "period",
    "spelling",
    "format",
    "dependency",
    "missing",
]
# A value that cannot be read is judged as a blank too.
_CHECKS_OF_KIND = {"value": VALUE_CHECKS, "type": ["type", *VALUE_CHECKS]}
_WORDS = {
    "value": "An unexpected {}",
    "type": "An unreadable {}",
    "rule": "A broken rule",
    "duplicate": "A possible duplicate",
    "split": "A possible split payment",
    "changed": "A changed {}",
    "balance": "An entry that does not balance",
    "posting": "An amount that is unusual for its accounts",
    "pair": "A rare pair of accounts",
    "late": "A late entry",
    "user": "An entry by someone who seldom posts there",
    "total": "An unusual total of a document",
    "currency": "A wrong currency or rate",
    "related": "A disagreement with a related table",
    "rarity": "A record that is rare as a whole",
    "learnt": "A record that resembles confirmed ones",
    None: "Any finding on {}",
}


class RecordKind(BaseModel):
    """Findings of `check` on `variable`, in records whose `column` passes a test.

    Whatever is None does not matter.

    Attributes:
        test: Whether the column `is` the value, or is `negative`.
        value: For `is`, the value, where an empty one is a blank. For `negative`, the least value
            that passes, or an empty one for no limit.
    """

    model_config = ConfigDict(frozen=True)

    column: str | None = None
    test: Literal["is", "negative"] = "is"
    value: float | str = ""
    check: str | None = None
    variable: str | None = None

    @model_validator(mode="after")
    def _narrower_than_all(self) -> Self:
        if not (self.column or self.check or self.variable):
            raise ValueError("name a column, a check or a variable")
        return self

    def words(self) -> str:
        """Return the kind as a phrase, such as `An unexpected amount where vendor is Acme`."""
        template = _WORDS.get(self.check, f"A finding of the {self.check} check")
        findings = template.format(self.variable or "value")
        if self.column is None:
            return f"{findings}, in any record"
        # A number that picks out a kind is mostly a year or an id, so it gets no separator.
        value = f"{self.value:.15g}" if isinstance(self.value, float) else self.value or "blank"
        if self.test == "negative":
            value = f"negative, down to {float(self.value):,.2f}" if self.value else "negative"
        elif self.check == "value" and self.variable == self.column:
            return f"The {self.column} {value}" if self.value != "" else f"A blank {self.column}"
        subject = findings if self.check or self.variable else "Any record"
        return f"{subject} where {self.column} is {value}"

    @property
    def checks(self) -> list[str] | None:
        """The checks whose findings it covers; None for all."""
        return _CHECKS_OF_KIND.get(self.check, [self.check]) if self.check else None

    @property
    def column_kinds(self) -> tuple[str, ...]:
        """The kinds of column to which its test can be put."""
        if self.test == "is" and self.value == "":
            return get_args(ColumnKind)
        is_text = self.test == "is" and isinstance(self.value, str)
        return ("category", "text", "id") if is_text else ("number",)

    def covers(self, check: str, variable: str | None) -> bool:
        """Return True if such a finding is of this kind, in a record that passes the test."""
        return is_in_scope(check, variable, self.checks, self.variable)


def cases_of_kind(
    database: Database, feed: str, kind: RecordKind, among: list[int] | None = None
) -> tuple[str, list[Any]]:
    """Return a query and its values, for the cases that hold a finding of this kind.

    An exception's preview and its effect both come from it. For each case's `id`, it counts the
    records that are `covered`, as all their findings are of the kind; those of them that are
    `undecided` and `dismissed`; and the `confirmed` records with any finding of the kind.

    Args:
        among: The only cases to look at.
    """
    conditions: dict[str, list[Any]] = {"+records.feed = ?": [feed]}
    if among is None:
        listed = database.distinct("records", "faults", [feed])
    else:
        conditions[f"case_id {AMONG}"] = [among]
        listed = database.column(
            f"select distinct faults from records where case_id {AMONG}", among
        )
    in_scope = {faults: [kind.covers(*fault) for fault in json.loads(faults)] for faults in listed}
    wholly = [faults for faults, each in in_scope.items() if each and all(each)]
    conditions[f"+faults {AMONG}"] = [[faults for faults, each in in_scope.items() if any(each)]]

    if kind.column is not None:
        test, value = "value = ?", kind.value
        if kind.test == "negative":
            test, value = "value < 0 and value >= ?", kind.value or float("-inf")
        cells = f"select record from cells where feed = ? and name = ? and {test}"
        # For a few cases, it is quicker to look their cells up than to list all that pass.
        is_few = among is not None and kind.test == "is"
        passes = f"exists ({cells} and record = records.id)" if is_few else f"id in ({cells})"
        conditions[passes] = [feed, kind.column, value]
    query = f"""select case_id as id, total(is_covered) as covered,
            total(is_covered and verdict is null and not mended) as undecided,
            total(is_covered and verdict = 'normal') as dismissed,
            total(verdict = 'anomaly') as confirmed
        from (select case_id, verdict, mended, faults {AMONG} as is_covered from records
            where counts and {" and ".join(conditions)}) group by case_id"""
    return query, [wholly, *(value for values in conditions.values() for value in values)]
