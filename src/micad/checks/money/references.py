"""How two invoice numbers are related."""

from copy import copy
from enum import IntEnum

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.checks.text.shapes import shapes_of

_LOOK_ALIKE = {"O": "0", "I": "1", "S": "5", "B": "8"}
_FEWEST_SHARED = 4  # characters; shorter numbers are parts of each other by chance
_COUNTER_DIGITS = 2  # the last characters, in which consecutive numbers mostly differ
# A sum of these over a number's first characters is the same for any order of them.
_CHARACTER_WEIGHTS = np.random.default_rng(0).integers(2**26, size=256, dtype=np.int32)
_SUMMED_CHARACTERS = 24
# What is keyed for a bill without a number: a word, or a date such as 2026-03-01, 1/3/26 or MAR-26.
_NO_NUMBER = r"\D*|\d{4}-\d\d-\d\d.*|\d\d?[-/.]\d\d?[-/.](20)?\d\d\D*|[A-Z]{3}-\d\d"


class Relation(IntEnum):
    """How an invoice number differs from another. The examples are beside `10482`."""

    DIFFERENT = 0
    SAME = 1
    REFORMATTED = 2  # INV-010482
    SUFFIXED = 3  # 10482A
    EXTENDED = 4  # 910482
    TRANSPOSED = 5  # 14082
    MISTYPED = 6  # 19482
    NEXT = 7  # 10483


class References:
    """A column of invoice numbers, with the forms in which they are compared.

    Each form is worked out once for each distinct number.

    Attributes:
        known: True for each record that has a number.
    """

    def __init__(self, texts: pd.Series) -> None:
        self._codes, distinct = pd.factorize(texts.str.upper())
        self.known = self._codes >= 0
        numbers = pd.Series(distinct, dtype="str")
        self._is_number = ~numbers.str.strip().str.fullmatch(_NO_NUMBER).to_numpy(bool)
        self._shape_codes = pd.factorize(shapes_of(numbers))[0]

        # The letters and digits alone, without leading zeros.
        self._bare = numbers.str.replace(r"[^\pL\pN]+", "", regex=True).str.lstrip("0")
        self._bare_objects = self._bare.to_numpy(object)
        self._lengths = self._bare.str.len().to_numpy(int)

        # The digits alone.
        self._digits = numbers.str.replace(r"\D+", "", regex=True).str.lstrip("0")
        self._has_digits = (self._digits != "").to_numpy()
        self._digit_codes = pd.factorize(self._digits)[0]

        # The bare form with digits for the letters that look like them.
        as_digits = self._bare
        for letter, digit in _LOOK_ALIKE.items():
            as_digits = as_digits.str.replace(letter, digit)
        self._look_alike_codes = pd.factorize(as_digits.str.lstrip("0"))[0]

    def take(self, places: np.ndarray) -> "References":
        """Return the numbers of the records at these places."""
        taken = copy(self)
        taken._codes, taken.known = self._codes[places], self.known[places]
        return taken

    @property
    def numbers(self) -> np.ndarray:
        """A code for each record's number, whatever its zeros and punctuation; -1 for a blank."""
        return self._by_record(self._look_alike_codes)

    @property
    def is_number(self) -> np.ndarray:
        """True for each record that has a true number, and neither a date nor a word."""
        return self._by_record(self._is_number) == 1

    @property
    def shapes(self) -> np.ndarray:
        """A code for the shape of each record's number; -1 for a blank."""
        return self._by_record(self._shape_codes)

    @property
    def digits(self) -> np.ndarray:
        """A code for each record's digits; -1 if they are too few to tell an invoice."""
        are_enough = self._digits.str.len() >= _FEWEST_SHARED
        return self._by_record(np.where(are_enough, self._digit_codes, -1))

    def orders(self, among: np.ndarray) -> list[np.ndarray]:
        """Return sort keys by which a number lies next to its retyped forms.

        They sort by its digits, forwards, backwards, and by its characters in any order. A record
        gets -1 if no record `among` those wanted (a mask) has its number.
        """
        wanted = np.unique(self._codes[among & self.known])
        bare = self._bare.take(wanted)
        heads = bare.str.slice(0, _SUMMED_CHARACTERS).str.encode("utf-8").to_numpy()
        characters = heads.astype(f"S{_SUMMED_CHARACTERS}").view(np.uint8)
        sums = _CHARACTER_WEIGHTS[characters.reshape(-1, _SUMMED_CHARACTERS)].sum(axis=1)
        ranks = [
            pd.factorize(self._digits.take(wanted), sort=True)[0],
            pd.factorize(bare, sort=True)[0],
            pd.factorize(pc.utf8_reverse(pa.array(bare)).to_pandas(), sort=True)[0],
            pd.factorize(sums)[0],
        ]
        orders = np.full((len(ranks), len(self._bare)), -1)
        orders[:, wanted] = ranks
        return [self._by_record(order) for order in orders]

    def relations(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the `Relation` of each pair of records. A blank is DIFFERENT from all."""
        relations = np.full(len(first), Relation.DIFFERENT)
        both_known = self.known[first] & self.known[second]
        if both_known.any():
            one, other = self._codes[first[both_known]], self._codes[second[both_known]]
            look_alike = self._look_alike_codes[one] == self._look_alike_codes[other]
            relations[both_known] = np.select(
                [one == other, look_alike],
                [Relation.SAME, Relation.REFORMATTED],
                self._relations_by_edits(one, other),
            )
        return relations

    def _relations_by_edits(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Return the relation of pairs of distinct numbers, by the edits between their forms."""
        from rapidfuzz.distance import OSA, Postfix, Prefix
        from rapidfuzz.process import cpdist

        texts, other_texts = self._bare_objects[one], self._bare_objects[other]
        edits = cpdist(texts, other_texts, scorer=OSA.distance, workers=-1, dtype=np.int32)
        only_adds = edits == np.abs(self._lengths[one] - self._lengths[other])
        has_digits = self._has_digits[one]
        same_digits = has_digits & (self._digit_codes[one] == self._digit_codes[other])
        relations = np.full(len(one), Relation.DIFFERENT)
        near = np.flatnonzero((edits == 1) | only_adds | same_digits)
        if not len(near):
            return relations

        # From here on, each array has an entry for each near pair.
        one_edit, only_adds, same_digits = edits[near] == 1, only_adds[near], same_digits[near]
        shorter = np.minimum(self._lengths[one[near]], self._lengths[other[near]])
        is_long = shorter >= _FEWEST_SHARED
        shared_head = cpdist(texts[near], other_texts[near], scorer=Prefix.similarity)
        shared_tail = cpdist(texts[near], other_texts[near], scorer=Postfix.similarity)
        tests = {  # the first that holds decides
            Relation.SUFFIXED: (shared_head == shorter) & (is_long | same_digits),
            Relation.REFORMATTED: same_digits & (shared_tail == shorter),
            Relation.EXTENDED: only_adds
            & (same_digits | (is_long & ((shared_tail == shorter) | one_edit))),
            Relation.TRANSPOSED: is_long & one_edit & (shared_head + shared_tail == shorter - 2),
            Relation.NEXT: is_long & one_edit & (shared_tail < _COUNTER_DIGITS),
            Relation.MISTYPED: is_long & one_edit,
        }
        relations[near] = np.select(list(tests.values()), list(tests), Relation.DIFFERENT)
        return relations

    def _by_record(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each record from one for each distinct number; -1 for a blank."""
        return np.append(values, -1)[self._codes]
