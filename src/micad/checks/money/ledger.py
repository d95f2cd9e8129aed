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
    findings,
    joined,
    written,
)
from micad.checks.document.duplicates import entered_twice, paid_twice
from micad.checks.document.lines import Documents
from micad.checks.document.totals import high_totals
from micad.checks.history import DATE, FORMER_KEY, ID
from micad.checks.money.book import (
    AMOUNT,
    CURRENCY,
    DETAIL,
    DOCUMENT,
    HAS_RATE,
    PARTY,
    PARTY_NAME,
    REFERENCE,
    REST,
    SCALE,
    Book,
    parties_of,
)
from micad.checks.money.digits import odd_digits
from micad.checks.money.duplicates import pairs_across, pairs_of_lines
from micad.checks.money.party_history import changed_details, first_payments
from micad.checks.money.possible_twins import with_possible_twins
from micad.checks.money.references import References
from micad.checks.money.splits import split_purchases
from micad.core.encoding import cell_hashes, record_hashes, scramble
from micad.core.plain import stored
from micad.data.money import Money
from micad.data.party_roles import party_details
from micad.data.posting_roles import codes_of_a_day, holds_invoice_numbers
from micad.data.profile import Profile
from micad.schemas.columns import KEY, ROW, own_columns
from micad.schemas.recipe import Recipe


@stored
class LedgerCheck(CheckAcross):
    """Finds duplicates, split purchases, first payments, changed details and odd digits.

    Attributes:
        roles: What the columns mean.
        id: The column of ids, if there is one.
        details: The columns that are a party's own, such as its bank account.
        rest: All further columns, in which a duplicate mostly agrees with its twin.
        numbers_invoices: True if the reference is the party's number for its invoice, and False
            if it may be the ledger's own number for a payment.
    """

    name = "ledger"
    remembers = True

    roles: Roles
    id: str | None
    details: list[str]
    rest: list[str]
    numbers_invoices: bool

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Sort a ledger's columns by their use. Return None for any other table.

        Raises:
            NotApplicable: If the settings suggest a ledger, and a role is lacking.
        """
        recipe, roles = reference.recipe, reference.roles
        if not (roles.money and roles.entity and roles.date):
            if not (recipe.settings.approval_limits or roles.entity or roles.reference):
                return None
            needed = {"entity": roles.entity, "amount": roles.money, "date": roles.date}
            lacking = " and ".join(role for role, column in needed.items() if not column)
            raise NotApplicable(f"duplicates and split purchases need {lacking} in the settings")

        # A party's name and currency have checks of their own.
        no_details = (roles.entity_name, roles.document, *roles.money.columns)
        details = [name for name in party_details(recipe, roles) if name not in no_details]
        excluded = {roles.entity, roles.amount, roles.date, roles.reference}
        excluded.update(details, no_details, recipe.broken)
        profile = Profile(recipe)
        excluded.update(codes_of_a_day(profile, roles.date))
        # Ids, and dates such as that of loading, differ between a payment and its duplicate.
        rest = [
            column.name
            for column in own_columns(recipe.columns)
            if column.name in recipe.reference
            and column.name not in excluded
            and column.kind not in ("id", "date")
            and not column.running_number
        ]
        numbers_invoices = roles.reference is not None and (
            "reference" not in roles.inferred or holds_invoice_numbers(profile, roles.reference)
        )
        return cls(roles, recipe.id, details, rest, numbers_invoices)

    @property
    def needs(self) -> list[str]:
        """The party, the amount and the date."""
        return [str(self.roles.entity), *self._money.columns, str(self.roles.date)]

    @property
    def _money(self) -> Money:
        """How the ledger's money is written."""
        assert self.roles.money
        return self.roles.money

    def collect(self, batch: Batch) -> pd.DataFrame:
        """Return the columns that `book.Book` reads, and each record's KEY."""
        records, roles = batch.records, self.roles
        amounts = self._money.paid(records)
        table = pd.DataFrame(
            {
                PARTY: records[roles.entity].astype("str"),
                AMOUNT: amounts.signed,
                DATE: records[roles.date],
                REFERENCE: _written_or_blank(records, roles.reference),
                ID: _written_or_blank(records, self.id),
                REST: batch.record_hashes(self.rest),
            }
        )
        details = {DETAIL + name: _written_or_blank(records, name) for name in self.details}
        # Without REST, a record is known again after a model with other columns took over.
        keys = record_hashes(table.drop(columns=REST))
        if roles.entity_name:
            table[PARTY_NAME] = _written_or_blank(records, roles.entity_name)
        if roles.document:
            table[DOCUMENT] = _written_or_blank(records, roles.document)
            # A line that comes again under another document's number is another record.
            table[FORMER_KEY] = keys
            keys = scramble(keys) ^ cell_hashes(table[DOCUMENT])
        if self._money.currency:
            table[CURRENCY] = pd.array(amounts.currency, dtype="str")
            table[SCALE] = amounts.scale
            table[HAS_RATE] = np.isfinite(amounts.rate).astype(float)
            # A currency that is new and has no rate cannot be weighed, and counts as just material.
            sizes = table[AMOUNT].abs().clip(lower=0.01)
            table[SCALE] = table[SCALE].fillna((roles.materiality + 0.01) / sizes)
        return table.assign(**{ROW: records[ROW], KEY: keys}, **details)

    def shuffles(self) -> list[Shuffle]:
        """Split a large batch by party, and again by amount for one invoice under two parties."""
        return [
            Shuffle(_party_hashes, partial(self.compare, across=False)),
            Shuffle(_amount_hashes, partial(self.compare, within=False)),
        ]

    def compare(
        self,
        recipe: Recipe,
        records: pd.DataFrame,
        history: pd.DataFrame,
        within: bool = True,
        across: bool = True,
    ) -> Outcome:
        """Return the findings `within` each party's records, and on duplicates `across` parties."""
        book = Book(self.roles, records, history)
        if not book.new.any():
            return Outcome(findings())
        searched = with_possible_twins(book)
        references = References(searched.table[REFERENCE])
        has_ids = self.id is not None and self.id != self.roles.reference
        pairs = [pairs_across(searched, references)] if across else []
        if not within:
            return Outcome(paid_twice(searched, references, pairs[0], has_ids))

        invoices = Documents(searched, bool(self.roles.document), self.numbers_invoices)
        invoices_twice = entered_twice(invoices, references, self.numbers_invoices, has_ids)
        pairs.append(pairs_of_lines(invoices, references))
        lines_twice = paid_twice(searched, references, pd.concat(pairs), has_ids)
        tables = [invoices_twice, lines_twice[~lines_twice["row"].isin(invoices_twice["row"])]]

        # Payments that merely share an invoice number may be the very parts of a split purchase.
        purchases = book
        if self.roles.document or (invoices.size[searched.new] > 1).any():
            documents = Documents(book)
            purchases = documents.totals if self.roles.document else book
            tables.append(high_totals(documents))
        tables += [split_purchases(purchases, limit) for limit in recipe.settings.approval_limits]
        tables += [changed_details(book, name) for name in self.details]
        tables += [first_payments(purchases), odd_digits(book)]
        return Outcome(joined(tables))


def _written_or_blank(records: pd.DataFrame, name: str | None) -> pd.Series:
    """Return a column as it was written, or blanks if the records have no such column."""
    if name and name in records:
        return written(records, name)
    return pd.Series(None, records.index, dtype="str")


def _party_hashes(collected: pd.DataFrame) -> np.ndarray:
    """Return a hash of each record's party, which its spellings share; 0 for a blank."""
    codes, names = parties_of(collected[PARTY])
    return np.append(cell_hashes(pd.Series(names, dtype="str")), np.uint64(0))[codes]


def _amount_hashes(collected: pd.DataFrame) -> np.ndarray:
    """Return a hash of each record's amount, which a payment shares with its refund."""
    return cell_hashes(collected[AMOUNT].abs().round(2))
