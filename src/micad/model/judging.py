"""Judging a batch: run the checks, have their findings ranked, and word those that are shown."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import Batch, Check, joined, written
from micad.checks.conditional.discretizer import searchsorted
from micad.checks.conditions import exception_applies
from micad.data.documents import document_keys, named_documents
from micad.model.cells import cells_of
from micad.ranking.combine import Ranker
from micad.ranking.documents import DOCUMENT_GROUP, DOCUMENT_KEY
from micad.ranking.holding import held_back, lower_formats_on_trifles
from micad.ranking.judged import Judged
from micad.ranking.reasons import in_reason, reasons
from micad.ranking.weighing import flag_records, worth_showing
from micad.schemas.facts import SameDocument
from micad.schemas.findings import FACT_COLUMNS, main_variables, map_facts
from micad.wording import sentence, worded

_TERM_NAMES = {"value": "micad_score"}  # a check's column of scores, where that is not its name
_ACROSS = -1  # the `source` of findings by the checks across records, which come complete


def run_checks(checks: Sequence[Check], batch: Batch) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Run each check on the records, one by one.

    Returns:
        Their own terms of the score, by column. And their findings, each with the place of its
        check under `source`.
    """
    terms, tables = {}, []
    for place, check in enumerate(checks):
        outcome = check.run(batch)
        tables.append(outcome.findings.assign(source=place))
        if outcome.term is not None:
            terms[_TERM_NAMES.get(check.name, check.name)] = outcome.term
    return terms, joined(tables)


def judge(
    checks: Sequence[Check], ranker: Ranker, batch: Batch, across: pd.DataFrame | None = None
) -> Judged:
    """Return the scores, the suspect cells and the findings of a batch, whose rows are places.

    Args:
        across: The findings on these records of the checks across records.
    """
    count = len(batch.records)
    terms, findings = run_checks(checks, batch)
    if across is not None:
        findings = joined([findings, across.assign(source=_ACROSS)])
    findings, added = ranker.combine(findings, count)
    sum_of_terms = sum(terms.values(), np.zeros(count))

    may_be_flagged = sum_of_terms + added > ranker.threshold
    shown = _described(checks, batch, worth_showing(findings, may_be_flagged | batch.every, ranker))
    if batch.roles.money:
        amounts = batch.roles.money.of(batch.records.take(shown["row"])).comparable
        shown["level"] = lower_formats_on_trifles(shown, amounts, batch.roles.materiality)
    shown["held"] = _held_back(batch, shown)
    flagging = flag_records(ranker, shown, sum_of_terms, added)

    is_explained = flagging.flagged | batch.every
    listed = flagging.findings
    listed = listed[is_explained[listed["row"]] | (listed["weight"] == 0)]
    listed = listed.assign(in_reason=in_reason(listed, is_explained))
    explaining = listed[is_explained[listed["row"]]]
    top_variables = _top_variables(batch, findings, explaining)

    output = _output_findings(batch, listed, held=shown[shown["held"].notna()])
    messages = output["message"][: len(listed)]

    scores = flagging.scores
    rows = pd.DataFrame(
        {
            "score": scores,
            "p_value": _p_values(ranker.scores, scores),
            "flagged": flagging.flagged,
            "top_variable": pd.array(top_variables, dtype="str"),
            "reason": reasons(listed, messages, count).array,
            **terms,
            "other": scores - sum_of_terms,
        }
    )
    return Judged(rows, cells_of(batch, explaining, top_variables), output)


def _described(checks: Sequence[Check], batch: Batch, findings: pd.DataFrame) -> pd.DataFrame:
    """Return the findings, each completed by the check that made it."""
    tables = [findings[findings["source"] == _ACROSS]]
    for source in sorted(set(findings["source"]) - {_ACROSS}):
        tables.append(checks[source].describe(batch, findings[findings["source"] == source]))
    return joined(tables)


def _held_back(batch: Batch, findings: pd.DataFrame) -> pd.Series:
    """Return why each finding is held back, with the exceptions evaluated on its record."""
    records = batch.records.take(findings["row"])
    exceptions = [
        (exception, exception_applies(exception, records))
        for exception in batch.recipe.settings.exceptions
        if exception.until is None or date.today() <= exception.until
    ]
    money = batch.roles.money
    columns = [name for name in (*money.amount_columns, money.converted) if name] if money else []
    return held_back(findings, columns, batch.roles.materiality, exceptions)


def _top_variables(batch: Batch, findings: pd.DataFrame, explaining: pd.DataFrame) -> np.ndarray:
    """Return the name of the variable that is most to blame in each record.

    For a record with a reason, that is the variable of the first of its `explaining` findings.
    Otherwise it is MICAD's top variable, unless one of all the `findings` has more points.
    """
    places = batch.top_variables()
    names = batch.variable_names[places]

    strongest = findings.dropna(subset="variable").drop_duplicates("row")
    rows = strongest["row"].to_numpy()
    strongest = strongest[strongest["points"] > batch.judgement.contributions[places[rows], rows]]
    names[strongest["row"]] = strongest["variable"]

    leading = explaining.drop_duplicates("row")
    variables = main_variables(leading).dropna()
    names[leading["row"][variables.index]] = variables
    return names


def _p_values(reference_scores: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the share of the sorted `reference_scores` that reach each score, itself counted."""
    at_least = len(reference_scores) - searchsorted(reference_scores, scores)
    return (at_least + 1) / (len(reference_scores) + 1)


def _output_findings(batch: Batch, listed: pd.DataFrame, held: pd.DataFrame) -> pd.DataFrame:
    """Return the `listed` findings, worded, and then the `held` ones, with their cells' text."""
    held = held.assign(in_reason=False, **dict.fromkeys(FACT_COLUMNS))
    findings = worded(joined([listed, held])).drop(columns=["source", "alone"])
    values = pd.Series(None, findings.index, dtype="str")
    for variable, on_variable in findings.groupby("variable"):
        values[on_variable.index] = written(batch.records, variable, on_variable["row"]).array
    records = batch.records.take(findings["row"])
    if batch.roles.money:  # what has no value in the base currency must not be added to what has
        has_rate = np.isfinite(batch.roles.money.of(records).rate)
        findings["at_stake"] = findings["at_stake"].where(has_rate)
    return findings.assign(value=values, **_documents(batch, records))


def _documents(batch: Batch, records: pd.DataFrame) -> dict[str, Any]:
    """Return the two columns by which findings on the lines of one document become one case."""
    causes = [
        SameDocument(document) if document else None
        for document in named_documents(batch.roles, records)
    ]
    return {
        DOCUMENT_KEY: pd.array(document_keys(batch.roles, records), dtype="str"),
        DOCUMENT_GROUP: pd.array(map_facts(sentence, causes), dtype="str"),
    }
