"""Which of micad's checks ran on a table, and why the others did not."""

from micad.checks.wiring import FOR_CALIBRATED, FOR_EITHER_METHOD
from micad.model.model import Model

_JOURNAL = "The table is no journal, or lacks a role that this needs."
# By a check's name: what it looks for, and why a model may lack it.
CHECKS = {
    "value": ("A value that does not fit its record's others", ""),
    "rarity": ("A record that is rare as a whole", ""),
    "toolbox": ("What further detectors flag", "The settings switch none on."),
    "rule": ("A breach of your own rules or lists", "The settings have none."),
    "type": ("Text among numbers or dates", ""),
    "repeats": ("Records that agree in every column", "There are too few columns to compare."),
    "entities": ("A party whose records lean or come in bursts", "The table has no party."),
    "related": (
        "What a related table, or a party's name, says against a record",
        "No table is joined.",
    ),
    "related sums": ("More billed than ordered", "No joined table has a sum that ours keep to."),
    "spelling": ("A misspelt category", "The table has no categories."),
    "format": ("A code or a unit of the wrong form", "No column has a form."),
    "identifiers": ("An id of the wrong form", "No id has a form."),
    "dependency": ("A value other than its key gives", "No column follows from another."),
    "swap": ("Two values in each other's place", "No two columns can be exchanged."),
    "missing": ("A blank, or a stand-in for one", ""),
    "amount": ("An amount far above its party's", "The table has no amount and party."),
    "largest": ("An amount far above all others", "The table has too few amounts."),
    "currency": ("A wrong currency or rate", "The table has no currencies."),
    "item": ("A price or quantity unlike its item's", "The table has no items with those."),
    "ledger": (
        "Duplicates, split purchases, first payments, changed details and odd digits",
        "The table lacks a party, an amount or a date.",
    ),
    "period": ("A date far from its batch's", "No date says when a record came in."),
    "order": ("Dates in the wrong order", "No two dates have an order."),
    "balance": ("An entry that does not balance", _JOURNAL),
    "pair": ("Accounts that are never posted against each other", _JOURNAL),
    "posting": ("A line far above its account's", _JOURNAL),
    "late": ("An entry far later than is usual", _JOURNAL),
    "user": ("A stranger's entry on an account", _JOURNAL),
}


def checks_of(model: Model) -> list[tuple[str, str, str]]:
    """Return each check's name, what it looks for, and `Ran` or why it did not."""
    fitted = {check.name for check in model.fitted.checks}
    is_classic, lines = model.recipe.settings.method == "classic", []
    for check in (*FOR_EITHER_METHOD, *FOR_CALIBRATED):
        what, why_not = CHECKS[check.name]
        if is_classic and check in FOR_CALIBRATED:
            why_not = "The method is classic."
        outcome = "Ran" if check.name in fitted else f"Not run. {why_not}".strip()
        lines.append((check.name, what, outcome))
    return lines
