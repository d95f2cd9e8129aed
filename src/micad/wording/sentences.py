"""From facts to sentences. The other modules register a `clause` for each kind of facts."""

import re
from functools import singledispatch

import pandas as pd

from micad.schemas.facts import (
    BrokenRule,
    DetectorScore,
    Facts,
    LikeConfirmed,
    RareRecord,
    ReadyMade,
    RejectedRow,
    RepeatedRecord,
    SameRecord,
    cause_id,
)
from micad.schemas.findings import FACT_COLUMNS, map_facts

_LINE_BREAK = re.compile(r" *[\r\n]+ *")

# The clauses that begin with "the". The others begin with a name or a value, whose case is kept.
_CAPITALISED = (
    BrokenRule,
    DetectorScore,
    LikeConfirmed,
    RareRecord,
    RejectedRow,
    RepeatedRecord,
    SameRecord,
)


@singledispatch
def clause(facts: Facts) -> str:
    """Return the facts in words, as they read in the middle of a sentence."""
    raise NotImplementedError(f"There is no wording for {type(facts).__name__}.")


@clause.register
def _ready_made(facts: ReadyMade) -> str:
    return facts.text


def sentence(facts: Facts) -> str:
    """Return the facts as a sentence, without its full stop."""
    words = _LINE_BREAK.sub(" ", clause(facts))  # a sheet's column names may hold line breaks
    return words[0].upper() + words[1:] if isinstance(facts, _CAPITALISED) else words


def continued(reason: str, facts: Facts, message: str) -> str:
    """Return a record's reason with a further finding, whose `facts` are worded as `message`."""
    if isinstance(facts, _CAPITALISED):
        message = message[0].lower() + message[1:]
    return f"{reason}. Also, {message}"


def worded(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the findings with `message`, `cause` and `group` in place of their facts."""
    return findings.drop(columns=FACT_COLUMNS).assign(
        message=pd.array(map_facts(sentence, findings["facts"]), dtype="str"),
        cause=pd.array(map_facts(cause_id, findings["cause_facts"]), dtype="str"),
        group=pd.array(map_facts(sentence, findings["cause_facts"]), dtype="str"),
    )
