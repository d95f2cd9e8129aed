"""Telling a slip of the keyboard from another name, and one name's spellings from each other."""

import re

from rapidfuzz.distance import OSA

_LEGAL_FORMS = re.compile(
    r"^the |(?:\W+(?:ltd|limited|llp|llc|inc|incorporated|plc|corp|corporation|co|company|gmbh|ag"
    r"|kg|sa|sarl|sas|srl|spa|bv|nv|ab|oy|pty|cic))+\W*$"
)
# Texts whose punctuation has a meaning: `1-5`, `<5`, `C++`, a number, or a grade such as `AB-`.
_CODE_OR_SYMBOL = re.compile(r"\d\W+\d|[<>=+#]|^\W*\d|^\w?\w-$")
_NUMBER = re.compile(r"\d+")
_WORD = re.compile(r"[^\W_]+")

# These were chosen on the tuning tables.
_LONG_TEXT = 12  # characters, from which two unrelated slips in one value are believed
_SHORTEST_WORD = 4  # letters in a row, for a text with a number to be more than a code
_LETTERS_PER_SLIP = 3  # a word with more edits than one in so many letters is another word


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
    if edits > 1 and len(text) != len(source):
        is_part = text in source or source in text
        return edits == 2 and len(source) >= _LONG_TEXT and not is_part
    if edits > 1 and not _are_scattered_slips(text, source, edits):
        return False
    return not _has_another_word(text, source)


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
    """Return True if several `edits` between texts of one length look like single wrong keys."""
    wrong = [place for place in range(len(text)) if text[place] != source[place]]
    is_shifted = len(wrong) > edits + 1
    has_three_in_a_row = any(place + 1 in wrong and place + 2 in wrong for place in wrong)
    has_another_first_syllable = wrong == [0, 1]  # internal, external
    if is_shifted or has_three_in_a_row or has_another_first_syllable:
        return False
    # Several slips in one value have one cause, such as a letter that always comes out wrong.
    has_one_cause = len({text[place] for place in wrong}) == 1
    return has_one_cause or (edits == 2 and len(source) >= _LONG_TEXT)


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
