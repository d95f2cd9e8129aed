"""The user's own rules, and their master lists. Both are read from the settings of each batch."""

from functools import lru_cache

import numpy as np
import pandas as pd

from micad.checks.base import CERTAIN, Batch, Check, Outcome, findings, joined
from micad.checks.conditions import evaluate, named_in
from micad.checks.text.neighbours import Neighbours
from micad.checks.value import values_in
from micad.config import InputError, suggestion
from micad.config.checks import ListSettings, RuleSettings
from micad.core.plain import stored
from micad.core.wording import listing, show
from micad.reading import fingerprint, read_text_table
from micad.reading.names import find
from micad.schemas.columns import match_key

_SLIP_FROM_THE_LIST = 0.9  # the chance that the one listed value a keystroke away was meant


@stored
class Rules(Check):
    name = "rule"

    def run(self, batch: Batch) -> Outcome:
        settings = batch.recipe.settings
        found = [_broken(batch, rule) for rule in settings.rules]
        found += [
            _unlisted(batch, name, each.listed_in)
            for name, each in settings.columns.items()
            if each.listed_in and name in batch.records
        ]
        return Outcome(joined(found))


def _broken(batch: Batch, rule: RuleSettings) -> pd.DataFrame:
    rows = np.flatnonzero(evaluate("rule", rule.name, rule.holds, batch.records)).tolist()
    names = named_in(rule.holds, list(batch.records))
    said = f"The rule '{rule.name}' is broken"
    return findings(
        "rule",
        rows,
        CERTAIN,
        variable=names[0] if len(names) == 1 else None,
        about=[names or None] * len(rows),
        message=[
            f"{said}: {listing(each)}" for each in values_in(batch, rows, [names] * len(rows))
        ],
        group=said,
    )


def _unlisted(batch: Batch, name: str, where: ListSettings) -> pd.DataFrame:
    listed = _master_list(where.source, where.column, fingerprint(where.source))
    codes, spellings = batch.categories(name)
    keys, texts = list(spellings), list(spellings.values())
    unknown = [code for code, key in enumerate(keys) if key not in listed]
    known = list(listed)
    close = Neighbours(known, np.ones(len(known))).nearest([keys[code] for code in unknown])
    meant = {unknown[each.value]: (listed[known[each.target]], each) for each in close.itertuples()}
    rows = np.flatnonzero(np.isin(codes, unknown))
    guesses = [meant.get(code, (None, None)) for code in codes[rows]]
    said = [f"{name} is {show(texts[code])}, which is not in its list" for code in codes[rows]]
    return findings(
        "rule",
        rows,
        CERTAIN,
        variable=name,
        expected=[text for text, _ in guesses],
        confidence=[
            (_SLIP_FROM_THE_LIST if each.edits == each.rivals == 1 else 0.5) if each else np.nan
            for _, each in guesses
        ],
        message=[
            f"{each}; the closest there is {show(text)}" if text else each
            for each, (text, _) in zip(said, guesses, strict=True)
        ],
        group=said,
    )


@lru_cache(maxsize=8)
def _master_list(source: str, column: str, content: str | None) -> dict[str, str]:
    """The listed values, by the form in which they are compared. `content` renews the cache."""
    table = read_text_table(source)
    if not (name := find(column, list(table))):
        hint = suggestion(column, table) or f" Its columns are {', '.join(table)}."
        raise InputError(f"The list {source} has no column '{column}'.{hint}")
    return {match_key(text): text for text in table[name].unique() if text}
