"""The user's own rules, and their master lists. Both are read from the settings of each batch."""

from functools import lru_cache

import numpy as np
import pandas as pd

from micad.checks.base import CERTAIN, Batch, Check, Level, Outcome, findings, joined
from micad.checks.conditions import named_in, rule_is_broken
from micad.checks.text.neighbours import Neighbours
from micad.checks.text.slips import is_slip
from micad.config import InputError, suggestion
from micad.config.checks import ListSettings, RuleSettings
from micad.core.plain import stored
from micad.reading import fingerprint, read_text_table
from micad.reading.names import find_name
from micad.schemas.columns import match_key
from micad.schemas.facts import BrokenRule, NotInList

# The chance that the closest listed value was meant. Both are judgements: the first is just
# enough for a confident repair, and the second leaves the choice to a person.
_ONLY_ONE_A_KEYSTROKE_AWAY = 0.9
_MERELY_CLOSE = 0.5


@stored
class Rules(Check):
    """Finds the records that break a rule, and the values that are not in their master list."""

    name = "rule"

    def run(self, batch: Batch) -> Outcome:
        """Return the findings of every rule and list in the batch's settings."""
        settings = batch.recipe.settings
        tables = [_broken_rule(batch, rule) for rule in settings.rules]
        for name, column in settings.columns.items():
            if column.listed_in and name in batch.records:
                tables.append(_unlisted_values(batch, name, column.listed_in))
        return Outcome(joined(tables))


def _broken_rule(batch: Batch, rule: RuleSettings) -> pd.DataFrame:
    """Return a finding for each record that breaks a rule; on a cell, if it names one column."""
    rows = np.flatnonzero(rule_is_broken(rule, batch.records)).tolist()
    names = named_in(rule.holds, list(batch.records))
    records = batch.named_values(rows, [names] * len(rows))
    return findings(
        Rules.name,
        rows,
        CERTAIN,
        level=Level.WRONG,
        pattern=rule.name,
        variable=names[0] if len(names) == 1 else None,
        about=[names or None] * len(rows),
        facts=[BrokenRule(rule.name, values) for values in records],
        cause_facts=BrokenRule(rule.name),
    )


def _unlisted_values(batch: Batch, name: str, source: ListSettings) -> pd.DataFrame:
    """Return a finding for each cell of a column that its list lacks, with the closest there."""
    listed = _master_list(source.source, source.column, fingerprint(source.source))
    codes, spellings = batch.categories(name)
    keys, texts = list(spellings), list(spellings.values())
    unlisted = [code for code, key in enumerate(keys) if key not in listed]

    listed_keys = list(listed)
    neighbours = Neighbours(listed_keys, np.ones(len(listed_keys)))
    closest, confidences = {}, {}
    for match in neighbours.nearest([keys[code] for code in unlisted]).itertuples():
        code = unlisted[match.value]
        closest[code] = listed[listed_keys[match.target]]
        is_only_one = match.edits == 1 and match.rivals == 1
        # The list may only lack a new code, which lies a digit from the last one.
        is_clear = is_only_one and is_slip(keys[code], listed_keys[match.target])
        confidences[code] = _ONLY_ONE_A_KEYSTROKE_AWAY if is_clear else _MERELY_CLOSE

    facts = {code: NotInList(name, texts[code], closest.get(code)) for code in unlisted}
    causes = {code: NotInList(name, texts[code]) for code in unlisted}
    rows = np.flatnonzero(np.isin(codes, unlisted))
    row_codes = codes[rows].tolist()
    return findings(
        Rules.name,
        rows,
        CERTAIN,
        level=Level.WRONG,
        variable=name,
        expected=[closest.get(code) for code in row_codes],
        confidence=[confidences.get(code, np.nan) for code in row_codes],
        facts=[facts[code] for code in row_codes],
        cause_facts=[causes[code] for code in row_codes],
    )


@lru_cache(maxsize=8)
def _master_list(source: str, column: str, content: str | None) -> dict[str, str]:
    """Return the listed values, by the form in which they are compared.

    `content` is the source's fingerprint, so that a changed list is read anew.
    """
    table = read_text_table(source)
    name = find_name(column, list(table))
    if not name:
        hint = suggestion(column, table) or f" Its columns are {', '.join(table)}."
        raise InputError(f"The list {source} has no column '{column}'.{hint}")
    return {match_key(text): text for text in table[name].unique() if text}
