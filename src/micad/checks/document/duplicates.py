"""The findings on invoices, documents and payment runs that were entered twice."""

from typing import Any, cast

import numpy as np
import pandas as pd

from micad.checks.base import Subject, findings
from micad.checks.document.lines import CODE, LEADING_LINE, LINES, Documents
from micad.checks.history import DATE, related
from micad.checks.money.book import AMOUNT, REFERENCE, Book, currency_of, party_name
from micad.checks.money.duplicates import duplicate_pairs, pairs_within
from micad.checks.money.payment_runs import NO_RUN
from micad.checks.money.references import References, Relation
from micad.schemas.facts import (
    DocumentTwice,
    PaidMoreThanOnce,
    PaidTwice,
    ReferenceRelation,
    RunSentTwice,
    Twin,
)


def entered_twice(
    invoices: Documents, references: References, numbers_invoices: bool, has_ids: bool
) -> pd.DataFrame:
    """Return findings on the lines of each invoice that duplicates another of its party.

    Args:
        references: The invoice numbers of the lines.
        numbers_invoices, has_ids: As for `pairs_within` and `duplicate_pairs`.
    """
    totals = invoices.totals
    references = references.take(totals.table[LEADING_LINE].to_numpy())
    pairs = pairs_within(totals, references, numbers_invoices)
    pairs = duplicate_pairs(totals, references, pairs, has_ids).reset_index(drop=True)
    found = _findings(totals, pairs)
    if found.empty:
        return found

    facts, causes = found["facts"].tolist(), found["cause_facts"].tolist()
    has_lines = totals.table[LINES].to_numpy()[pairs["place"]] > 1
    is_only_copy = ~found["cause_facts"].duplicated(keep=False)
    documents = totals.records(pairs["place"][has_lines])
    for index, total in zip(np.flatnonzero(has_lines), documents, strict=True):
        facts[index] = DocumentTwice(invoices.named(total), int(total[LINES]), facts[index])
        if is_only_copy[index]:
            causes[index] = facts[index]
    subjects = np.where(has_lines, Subject.DOCUMENT.value, Subject.RECORD.value)
    found = found.assign(facts=facts, cause_facts=causes, subject=subjects)

    for _, run in pairs[pairs["run"] != NO_RUN].groupby("run"):
        if len(run) > 1:
            found.loc[run.index, "cause_facts"] = _run_facts(totals, run)
            stakes = found["at_stake"][run.index]
            found.loc[run.index, "at_stake"] = _without_trifles(stakes, totals.roles.materiality)
    return invoices.on_all_lines(found, totals.table[CODE].to_numpy()[pairs["place"]])


def paid_twice(
    book: Book, references: References, pairs: pd.DataFrame, has_ids: bool
) -> pd.DataFrame:
    """Return the findings among `pairs` of lines. The arguments are those of `duplicate_pairs`."""
    return _findings(book, duplicate_pairs(book, references, pairs, has_ids))


def _findings(book: Book, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return a finding for each of `duplicate_pairs`."""
    records, twins = book.records(pairs["place"]), book.records(pairs["twin"])
    facts = [
        _duplicate_facts(book, record, twin, Relation(relation))
        for record, twin, relation in zip(records, twins, pairs["relation"], strict=True)
    ]
    return findings(
        "duplicate",
        book.rows(pairs["place"]),
        pairs["evidence"],
        level=pairs["level"],
        pattern=pairs["pattern"],
        facts=facts,
        cause_facts=[PaidMoreThanOnce(paid.amount, paid.party) for paid in facts],
        about=[book.about] * len(pairs),
        related=[[book.related(twin)] for twin in twins],
        at_stake=book.worth[pairs["place"]] / 100,
    )


def _run_facts(book: Book, run: pd.DataFrame) -> RunSentTwice:
    """Return the cause of the pairs of one run."""
    copies, originals = book.table[DATE][run["second"]], book.table[DATE][run["first"]]
    return RunSentTwice(
        payments=len(run),
        parties=len(np.unique(book.party[run["second"]])),
        party=party_name(book.records(run["second"][:1])[0]),
        first=copies.min().date(),
        last=copies.max().date(),
        first_before=originals.min().date(),
        last_before=originals.max().date(),
    )


def _without_trifles(stakes: pd.Series, materiality: float) -> pd.Series:
    """Return the stakes with the trifles moved to the largest, so that none is held back."""
    kept = stakes.where(stakes.abs() >= materiality)
    largest = stakes.abs().idxmax()
    kept[largest] = stakes.sum() - kept.drop(largest).sum()
    return kept


def _duplicate_facts(
    book: Book, record: dict[str, Any], twin: dict[str, Any], relation: Relation
) -> PaidTwice:
    """Return the facts of a record that duplicates its twin."""
    name = related(twin)
    return PaidTwice(
        amount=record[AMOUNT],
        party=party_name(record),
        reference_variable=book.roles.reference,
        reference=_invoice_number(record),
        twin=Twin(
            run=name["run"],
            row=name["row"],
            id=name["id"],
            day=twin[DATE].date(),
            party=party_name(twin),
            reference=_invoice_number(twin),
        ),
        relation=cast(ReferenceRelation, relation.name.lower()),
        currency=currency_of(record),
    )


def _invoice_number(record: dict[str, Any]) -> str | None:
    """Return a record's invoice number, or None if it is blank."""
    return None if pd.isna(record[REFERENCE]) else record[REFERENCE]
