"""All the English of findings. A module for each family of checks words its kinds of facts."""

from micad.wording import across, groups, journal, money, relations, rules, text, values
from micad.wording.display import show
from micad.wording.sentences import continued, sentence, worded
from micad.wording.values import expectation

__all__ = [
    "across",
    "continued",
    "expectation",
    "groups",
    "journal",
    "money",
    "relations",
    "rules",
    "sentence",
    "show",
    "text",
    "values",
    "worded",
]
