"""Looking column names and cells up in `vocabulary.toml`."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

# Letters that Unicode does not split into a plain letter and an accent.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "ß": "ss", "æ": "ae", "đ": "d", "ı": "i"})
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[\W_]+")


def name_rank(name: str, term: str) -> int:
    """Return how well a column's name fits a term: most for its first tier, and 0 for none."""
    tiers = _tiers(term)
    words = as_words(name)
    for place, pattern in enumerate(tiers):
        if pattern.search(words):
            return len(tiers) - place
    return 0


def is_named(name: str, *terms: str) -> bool:
    """Return True if a column's name fits any tier of any of the terms."""
    return any(name_rank(name, term) for term in terms)


def is_plainly_named(name: str, term: str) -> bool:
    """Return True if a column's name fits the first, most telling tier of a term."""
    return name_rank(name, term) == len(_tiers(term))


@cache
def value_pattern(term: str) -> re.Pattern[str]:
    """Return the pattern of the cells that show a term, such as the codes of currencies."""
    return _compile(_vocabulary()["values"][term])


@lru_cache(maxsize=4096)
def as_words(text: str) -> str:
    """Return text as lower-case words without accents, such as `n piece` for `N°Pièce`."""
    letters = unicodedata.normalize("NFKD", text.replace("º", " "))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return _WORD_BREAK.sub(" ", plain).lower().translate(_PLAIN_LETTERS).strip()


@cache
def _vocabulary() -> dict[str, Any]:
    """Return the content of the file."""
    return tomllib.loads(files("micad.reading").joinpath("vocabulary.toml").read_text("utf-8"))


@cache
def _tiers(term: str) -> list[re.Pattern[str]]:
    """Return a pattern for each tier of a term, the most telling first."""
    return [_compile(tier) for tier in _vocabulary()["names"][term]]


def _compile(tier: str) -> re.Pattern[str]:
    """Return one pattern for all the expressions of a tier."""
    return re.compile("|".join(tier.split()).replace("_", " "))
