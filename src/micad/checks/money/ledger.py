"""The check of a ledger across its records, and those of earlier nights."""

from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import (
    Batch,
    CheckAcross,
    NotApplicable,
    Outcome,
    Reference,
    Roles,
    Shuffle,
    joined,
    written,
)
from micad.checks.history import DATE, ID
from micad.checks.money.book import AMOUNT, DETAIL, PARTY, REFERENCE, REST, Book, parties_of
from micad.checks.money.duplicates import paid_twice, pairs_across, pairs_within
from micad.checks.money.over_time import (
    changed_details,
    first_payments,
    odd_digits,
    split_purchases,
)
from micad.checks.money.references import References
from micad.checks.money.roles import names_an_invoice, party_details
from micad.core.encoding import cell_hashes, record_hashes
from micad.core.plain import stored
from micad.reading.kinds import RUNNING
from micad.schemas.columns import KEY, ROW
from micad.schemas.recipe import Recipe


@stored
class Ledger(CheckAcross):
    """`details` are a party's own, such as its bank account. `rest` are all further columns."""

    name = "ledger"
    remembers = True

    roles: Roles
    id: str | None
    details: list[str]
    rest: list[str]
    numbers_invoices: bool

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        recipe, roles = reference.recipe, reference.roles
        if not roles.is_ledger:
            if recipe.settings.approval_limits or roles.entity or roles.reference:
                lacking = " and ".join(
                    key for key in ("entity", "amount", "date") if not getattr(roles, key)
                )
                raise NotApplicable(
                    f"duplicates and split purchases need {lacking} in the settings"
                )
            return None
        details, table = party_details(recipe, roles), recipe.reference
        taken = {roles.entity, roles.amount, roles.date, roles.reference, *details}
        # Ids, and dates such as that of loading, differ between a payment and its duplicate.
        rest = [
            c.name
            for c in recipe.columns
            if c.name in table
            and c.name not in taken
            and c.kind not in ("id", "date")
            and c.note != RUNNING
            and c.note != "broken in this batch"
        ]
        name = roles.reference
        numbers_invoices = bool(name and (names_an_invoice(name) or "reference" not in roles.found))
        return cls(roles, recipe.id, details, rest, numbers_invoices)

    @property
    def needs(self) -> list[str]:
        return [str(self.roles.entity), str(self.roles.amount), str(self.roles.date)]

    def collect(self, batch: Batch) -> pd.DataFrame:
        records, roles = batch.records, self.roles

        def text(name: str | None) -> pd.Series:
            blank = pd.Series(None, records.index, dtype="str")
            return written(records, name) if name and name in records else blank

        table = pd.DataFrame(
            {
                PARTY: records[roles.entity].astype("str"),
                AMOUNT: records[roles.amount],
                DATE: records[roles.date],
                REFERENCE: text(roles.reference),
                ID: text(self.id),
                REST: batch.record_hashes(self.rest),
            }
        )
        details = {DETAIL + name: text(name) for name in self.details}
        # Without REST, a record is known again after a model with other columns took over.
        keys = record_hashes(table.drop(columns=REST))
        return table.assign(**{ROW: records[ROW], KEY: keys}, **details)

    def shuffles(self) -> list[Shuffle]:
        def by_amount(table: pd.DataFrame) -> np.ndarray:
            return cell_hashes(table[AMOUNT].abs().round(2))

        def by_party(table: pd.DataFrame) -> np.ndarray:
            codes, names = parties_of(table[PARTY])
            return np.append(cell_hashes(pd.Series(names, dtype="str")), np.uint64(0))[codes]

        return [
            (by_party, partial(self.compare, across=False)),
            (by_amount, partial(self.compare, within=False)),
        ]

    def compare(
        self,
        recipe: Recipe,
        records: pd.DataFrame,
        history: pd.DataFrame,
        within: bool = True,
        across: bool = True,
    ) -> Outcome:
        """Look `within` each party's records, and `across` parties for one invoice under two."""
        book = Book(self.roles, records, history)
        if not np.any(book.new):
            return Outcome(joined([]))
        references = References(book.table[REFERENCE])
        pairs = [pairs_within(book, references, self.numbers_invoices)] if within else []
        pairs += [pairs_across(book, references)] if across else []
        own_ids = self.id is not None and self.id != self.roles.reference
        found = [paid_twice(book, references, pd.concat(pairs, ignore_index=True), own_ids)]
        if within:
            found += [split_purchases(book, limit) for limit in recipe.settings.approval_limits]
            found += [changed_details(book, name) for name in self.details]
            found += [first_payments(book), odd_digits(book)]
        return Outcome(joined(found))
