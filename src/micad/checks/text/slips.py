"""Telling a slip of the keyboard from another name, and one name's spellings from each other."""

import re

from rapidfuzz.distance import OSA
from scipy.special import bdtrc

_LEGAL_FORMS = re.compile(
    r"^the |(?:\W+(?:ltd|limited|llp|llc|inc|incorporated|plc|corp|corporation|co|company|gmbh|ag"
    r"|kg|sa|sarl|sas|srl|spa|bv|nv|ab|oy|pty|cic))+\W*$"
)
# Texts whose punctuation has a meaning: `1-5`, `<5`, `C++`, a number, or a grade such as `AB-`.
_CODE_OR_SYMBOL = re.compile(r"\d\W+\d|[<>=+#]|^\W*\d|^\w?\w-$")
_NUMBER = re.compile(r"\d+")
_WORD = re.compile(r"[^\W_]+")
_LETTER = re.compile(r"[^\W\d_]")

# These were chosen on the tuning tables.
_LONG_TEXT = 12  # characters, from which two unrelated slips in one value are believed
_SHORTEST_WORD = 4  # letters in a row, for a text with a number to be more than a code
_LETTERS_PER_SLIP = 3  # a word with more edits than one in so many letters is another word
_LONGEST_SHORT_WORD = 4  # letters; so few make another true word or acronym with any other letter

_SAME_LETTER = 0.07  # the chance that two letters of a European language are equal
MANGLED_BY_CHANCE = 0.01  # under which two texts do not share so many letters by accident
_SYLLABLE = 4  # letters in a row, which true words share and a mangled text does not keep


def bare_name(name: str) -> str:
    """Return a name without its legal form, punctuation and spaces; empty for a code or symbol.

    The name is in lower case: `the acme co. ltd` gives `acme`.
    """
    name = _LEGAL_FORMS.sub("", name.replace("&", " and "))
    return "" if _CODE_OR_SYMBOL.search(name) else re.sub(r"[\W_]+", "", name)


def is_slip(text: str, source: str) -> bool:
    """Return True if two close texts differ as slips do: by a keystroke here and there.

    Codes of one shape are close by nature, and so are names with another word: `Block A` and
    `Block B`. Those are no slips.
    """
    if _are_sibling_codes(text, source):
        return False
    edits = OSA.distance(text, source)
    if edits >= max(len(text), len(source)):
        return False
    if edits > 1 and not _are_scattered_slips(text, source, edits):
        return False
    return not _has_another_word(text, source)


def is_mangled(text: str, source: str) -> bool:
    """Return True if a text is its source with wrong letters all through it: `rrsu ertwtr`.

    The two have words of the same lengths, and more letters in place than chance would put there.
    """
    if _LETTER.sub("a", text) != _LETTER.sub("a", source):
        return False
    if set(text.split()) & set(source.split()):
        return False
    pairs = zip(text, source, strict=True)
    marks = "".join("=" if one == other else "x" for one, other in pairs if one.isalpha())
    is_all_through = len(re.findall("x+", marks)) > 1 and "=" * _SYLLABLE not in marks
    by_chance = bdtrc(marks.count("=") - 1, len(marks), _SAME_LETTER)
    return bool(is_all_through and len(marks) >= 2 * _SYLLABLE and by_chance < MANGLED_BY_CHANCE)


def is_transposition(text: str, source: str) -> bool:
    """Return True if two neighbouring characters changed places, as in few true names."""
    return sorted(text) == sorted(source) and OSA.distance(text, source) == 1


def differs_in_a_short_word(text: str, source: str) -> bool:
    """Return True if the texts differ in one short word alone, as `ups ltd` and `aps ltd` do."""
    differing = set(_WORD.findall(text)) ^ set(_WORD.findall(source))
    return len(differing) == 2 and max(map(len, differing)) <= _LONGEST_SHORT_WORD


def _are_sibling_codes(text: str, source: str) -> bool:
    """Return True if the texts differ only in their numbers, or are codes of one shape."""
    masked, masked_source = _NUMBER.sub("0", text), _NUMBER.sub("0", source)
    if masked == masked_source:
        return True
    shape, source_shape = (re.sub(r"[^\W\d]", "a", part) for part in (masked, masked_source))
    if shape != source_shape or "0" not in shape:
        return False
    is_renumbered = _NUMBER.findall(text) != _NUMBER.findall(source)
    has_a_word = re.search(f"a{{{_SHORTEST_WORD}}}", shape)
    return is_renumbered or not has_a_word


def _are_scattered_slips(text: str, source: str, edits: int) -> bool:
    """Return True if several `edits` have one cause, or are two slips in two words of a long text.

    Two edits in one word mostly make another word: `Essex` and `Sussex`.
    """
    if len(text) == len(source):
        wrong = [one for one, other in zip(text, source, strict=True) if one != other]
        if len(set(wrong)) == 1:  # such as a letter that always comes out wrong
            return True
    words, source_words = text.split(), source.split()
    if edits > 2 or len(source) < _LONG_TEXT or len(words) != len(source_words):
        return False
    return max(map(OSA.distance, words, source_words)) == 1


def _has_another_word(text: str, source: str) -> bool:
    """Return True if texts of several words differ by one whole word, or by a closing mark."""
    words, source_words = _WORD.findall(text), _WORD.findall(source)
    if len(words) != len(source_words) or len(words) == 1:
        return False
    pairs = [
        (word, other) for word, other in zip(words, source_words, strict=True) if word != other
    ]
    if not pairs:
        return not text[-1:].isalnum()
    if len(pairs) > 1:
        return False
    word, other = pairs[0]
    return OSA.distance(word, other) > max(len(word), len(other)) / _LETTERS_PER_SLIP
