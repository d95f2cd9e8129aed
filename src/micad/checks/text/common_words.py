"""A slip in a word that many of a column's values have, such as `Counyt` among counties."""

import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from micad.checks.text.slips import is_transposition
from micad.core.plain import stored

# A word is part of its column's form if this share of the different values have it, and so many.
_COMMON_SHARE, _FEWEST_VALUES = 1 / 3, 30
_SHORTEST = 5  # letters; shorter words lie a keystroke from many true ones
_RARER = 20  # how many times as many values the common word must have as a slip from it
# The chance that a true word lies a keystroke from a given common one, as `Country` does.
_TRUE_NEIGHBOUR, _TRUE_TRANSPOSITION = 0.5, 0.02


class WordSlip(NamedTuple):
    """A value with its word `mended`, and the chance that this is right as `confidence`."""

    mended: str
    evidence: float
    confidence: float


@stored
class CommonWords:
    """The words that many of a column's values share, even if no whole value recurs.

    Attributes:
        counts: How many different values have each common word, in lower case.
        neighbours: The same for the other words that lie a keystroke from one of those.
    """

    counts: dict[str, int]
    neighbours: dict[str, int]

    @classmethod
    def fit(cls, values: pd.Series) -> Self | None:
        """Return the common words of a column, or None if it has none."""
        distinct = values.dropna().drop_duplicates().astype("str")
        counts = pd.Series(_words(distinct.tolist())[1]).value_counts()
        counts = counts[counts.index.str.isalpha()] if len(counts) else counts
        common = counts[counts >= max(_COMMON_SHARE * len(distinct), _FEWEST_VALUES)]
        common = common[[len(word) >= _SHORTEST for word in common.index]]
        if common.empty:
            return None
        near = _near(counts.index.tolist(), common.index.tolist())
        return cls(common.to_dict(), counts[list(near)].to_dict())

    def slips_in(self, spellings: dict[str, str]) -> dict[str, WordSlip]:
        """Return the values with a slip from a common word, by key, given each key's spelling.

        The evidence is the number of values that could have had this slip, against the chance that
        a true word lies as close.
        """
        keys = list(spellings)
        places, words = _words(keys)
        near = _near(pc.unique(words).to_pylist(), list(self.counts))
        sources = {word: source for word, source in near.items() if self._is_slip(word, source)}
        is_slip = pc.is_in(words, pa.array(list(sources), words.type))
        slips = {}
        for place, word in zip(places.filter(is_slip), words.filter(is_slip), strict=True):
            key, slip = keys[place.as_py()], word.as_py()
            source = sources[slip]
            chance = _TRUE_TRANSPOSITION if is_transposition(slip, source) else _TRUE_NEIGHBOUR
            mended = _with_word(spellings[key], slip, source)
            if mended != spellings[key]:
                slips[key] = WordSlip(mended, np.log(self.counts[source] / chance), 1 - chance)
        return slips

    def _is_slip(self, word: str, source: str) -> bool:
        """Return True if a word is far rarer than its source, and no other ending of it."""
        is_inflected = word.startswith(source[:-1]) or source.startswith(word)
        is_rare = _RARER * self.neighbours.get(word, 1) <= self.counts[source]
        return word.isalpha() and is_rare and not is_inflected


def _words(texts: list[str]) -> tuple[pa.Array, pa.Array]:
    """Return the place of each word's text, and the words in lower case."""
    by_text = pc.utf8_split_whitespace(pc.utf8_lower(pa.array(texts, pa.large_string())))
    return pc.list_parent_indices(by_text), pc.list_flatten(by_text)


def _near(words: list[str], common: list[str]) -> dict[str, str]:
    """Return, for each of the `words` that lies one keystroke from a `common` word, that word."""
    edits = cdist(words, common, scorer=OSA.distance, score_cutoff=1, dtype=np.int8)
    return {words[word]: common[source] for word, source in np.argwhere(edits == 1)}


def _with_word(text: str, slip: str, source: str) -> str:
    """Return a text with `source` in place of the word `slip`, in the same letter case."""

    def in_its_case(match: re.Match[str]) -> str:
        if match[0].isupper():
            return source.upper()
        return source if match[0].islower() else source.capitalize()

    return re.sub(rf"(?<!\S){re.escape(slip)}(?!\S)", in_its_case, text, flags=re.IGNORECASE)
