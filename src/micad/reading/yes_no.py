"""Columns of yes and no, whose spelling changes from one export to the next."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import map_distinct
from micad.reading.blanks import is_blank_word
from micad.reading.cells import as_text

YES_WORDS = {"1", "yes", "y", "true", "t", "ja", "j", "oui", "si", "sí", "sim", "wahr", "vrai"}
NO_WORDS = {"0", "no", "n", "false", "f", "nein", "nee", "non", "não", "falsch", "faux"}

# Rules of thumb, which leave room for several spellings and a few typing errors.
_MAX_DISTINCT_VALUES = 20
_MIN_YES_NO_SHARE = 0.95


def find_yes_no(values: pa.Array) -> tuple[str, str] | None:
    """Return a column's commonest spellings of yes and of no, or None if it holds other values."""
    if len(pc.unique(values)) > _MAX_DISTINCT_VALUES:
        return None
    texts = as_text(values)
    words, sizes = texts.filter(~is_blank_word(texts)).value_counts().flatten()
    counts = Counter(dict(zip(words.to_pylist(), sizes.to_pylist(), strict=True)))
    yes_spellings = [word for word, _ in counts.most_common() if word.lower() in YES_WORDS]
    no_spellings = [word for word, _ in counts.most_common() if word.lower() in NO_WORDS]
    answers = sum(counts[word] for word in yes_spellings + no_spellings)
    if not answers or answers < _MIN_YES_NO_SHARE * counts.total():
        return None
    if _are_letter_codes(yes_spellings, no_spellings):
        return None
    yes = yes_spellings[0] if yes_spellings else "Yes"
    no = no_spellings[0] if no_spellings else "No"
    return yes, no


def _are_letter_codes(yes_spellings: list[str], no_spellings: list[str]) -> bool:
    """Return True if the single letters among the spellings are more likely codes than answers.

    T, F and N are three codes, and an N without any yes may be the north.
    """
    yes_letters = {word.lower() for word in yes_spellings if len(word) == 1}
    no_letters = {word.lower() for word in no_spellings if len(word) == 1}
    if len(yes_letters) > 1 or len(no_letters) > 1:
        return True
    has_both_answers = bool(yes_spellings and no_spellings)
    return bool(yes_letters or no_letters) and not has_both_answers


def respell_yes_no(texts: pa.Array, yes_no: tuple[str, str]) -> pa.Array:
    """Return the texts with every other word for yes or no replaced by the one in `yes_no`."""
    yes, no = yes_no
    replacements = dict.fromkeys(YES_WORDS - {yes.lower()}, yes)
    replacements |= dict.fromkeys(NO_WORDS - {no.lower()}, no)

    def replace(words: pa.Array) -> pa.Array:
        """Return the replacement of each word that has one, and the other words as they are."""
        keys = (word.lower().removesuffix(".0") for word in words.to_pylist())
        return pc.coalesce(pa.array(map(replacements.get, keys), pa.string()), words)

    return map_distinct(texts, replace)
