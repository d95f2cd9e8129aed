"""Making one case of the findings on the lines of one document."""

from hashlib import blake2b

import pandas as pd

from micad.schemas.findings import Subject, leading_findings

# Columns of worded findings: a text that only the lines of one document share, and the sentence
# that names their case. Both are null for a record of no document.
DOCUMENT_KEY, DOCUMENT_GROUP = "document_key", "document_group"


def one_case_a_document(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the findings with one cause for each document that would be several cases.

    A cause that runs through several documents stays a case of its own. The case is named by the
    strongest finding about the whole document, if there is one.
    """
    if DOCUMENT_KEY not in findings:
        return findings
    keys = findings[DOCUMENT_KEY]
    documents_of_cause = keys.fillna("").groupby(findings["cause"]).transform("nunique")
    is_free = keys.notna() & ~(documents_of_cause > 1) & (findings["points"] > 0)
    free = findings[is_free].sort_values(["points", "row"], ascending=[False, True], kind="stable")

    leading = leading_findings(free)
    cases = leading["cause"].fillna("row " + leading["row"].astype("str"))
    case_counts = cases.groupby(leading[DOCUMENT_KEY]).nunique()
    free = free[free[DOCUMENT_KEY].map(case_counts) > 1]
    if free.empty:
        return findings

    is_on_whole = (free["subject"] == Subject.DOCUMENT) & free["cause"].notna()
    names = pd.concat([free["group"][is_on_whole], free[DOCUMENT_GROUP]])
    name_by_key = names.groupby(keys[names.index].to_numpy()).first()
    findings = findings.copy()
    findings.loc[free.index, "cause"] = free[DOCUMENT_KEY].map(_cause_id)
    findings.loc[free.index, "group"] = free[DOCUMENT_KEY].map(name_by_key)
    return findings


def _cause_id(key: str) -> str:
    """Return the identifier of a document's case, in the form of `facts.cause_id`."""
    return blake2b(key.encode(), digest_size=8).hexdigest()
