"""How two invoice numbers are related."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.checks.text.shapes import shapes_of

DIFFERENT, SAME, DRESSED, SUFFIXED, EXTENDED, TRANSPOSED, MISTYPED, NEXT = range(8)
WORDS = {
    SAME: "the same",
    DRESSED: "the same but for letters, zeros or punctuation",
    SUFFIXED: "the same but for its ending",
    EXTENDED: "the same but for characters more or less",
    NEXT: "the same but for one character",
    TRANSPOSED: "the same but for two characters exchanged",
    MISTYPED: "the same but for one character",
}
_LOOK_ALIKE = {"O": "0", "I": "1", "L": "1", "S": "5", "B": "8"}
_LONGEST = 24
_WEIGHTS = np.random.default_rng(0).integers(2**26, size=256, dtype=np.int32)
_FEWEST_SHARED = 4  # characters, for one reference to be part of another


class References:
    """A column of references, each also as codes for the forms in which they are compared."""

    def __init__(self, texts: pd.Series) -> None:
        self.code, distinct = pd.factorize(texts.str.upper())
        self.known = self.code >= 0
        self.texts = pd.Series(distinct, dtype="str")
        self.bare = self.texts.str.replace(r"[^\pL\pN]+", "", regex=True).str.lstrip("0")
        digits = self.texts.str.replace(r"\D+", "", regex=True).str.lstrip("0")
        alike = self.bare
        for letter, digit in _LOOK_ALIKE.items():
            alike = alike.str.replace(letter, digit)
        self._alike = pd.factorize(alike.str.lstrip("0"))[0]
        self._digits, self._digit_texts = pd.factorize(digits)[0], digits
        self._shapes = pd.factorize(shapes_of(self.texts))[0]
        self._lengths = self.bare.str.len().to_numpy(int)
        self._objects = self.bare.to_numpy(object)

    def of(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each record from one for each distinct reference; -1 for a blank."""
        return np.append(values, -1)[self.code]

    @cached_property
    def shapes(self) -> np.ndarray:
        return self.of(self._shapes)

    @cached_property
    def digits(self) -> np.ndarray:
        """A code for the digits, where they are enough to tell an invoice from all others."""
        return self.of(np.where(self._digit_texts.str.len() >= _FEWEST_SHARED, self._digits, -1))

    def orders(self, among: np.ndarray) -> list[np.ndarray]:
        """Return orders in which a reference lies next to its retyped forms, for some records."""
        wanted = np.unique(self.code[among & self.known])
        bare, orders = self.bare.take(wanted), np.full((4, len(self.bare)), -1)
        # A sum over the characters is the same for any order of them.
        letters = bare.str.slice(0, _LONGEST).str.encode("utf-8").to_numpy().astype(f"S{_LONGEST}")
        orders[:, wanted] = [
            pd.factorize(self._digit_texts.take(wanted), sort=True)[0],
            pd.factorize(bare, sort=True)[0],
            pd.factorize(pc.utf8_reverse(pa.array(bare)).to_pandas(), sort=True)[0],
            pd.factorize(_WEIGHTS[letters.view(np.uint8).reshape(-1, _LONGEST)].sum(axis=1))[0],
        ]
        return [self.of(each) for each in orders]

    def relations(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the relation of each pair of records. A blank is DIFFERENT from all."""
        from rapidfuzz.distance import OSA, Postfix, Prefix
        from rapidfuzz.process import cpdist

        found = np.full(len(first), DIFFERENT)
        pairs = np.flatnonzero(self.known[first] & self.known[second])
        if not len(pairs):
            return found
        a, b = self.code[first[pairs]], self.code[second[pairs]]
        edits = cpdist(
            self._objects[a], self._objects[b], scorer=OSA.distance, workers=-1, dtype=np.int32
        )
        longer = np.abs(self._lengths[a] - self._lengths[b])
        shorter = np.minimum(self._lengths[a], self._lengths[b])
        same_digits = (self._digits[a] == self._digits[b]) & (self._digit_texts != "").to_numpy()[a]
        relation = np.full(len(pairs), DIFFERENT)
        near = np.flatnonzero((edits == 1) | (edits == longer) | same_digits)
        if len(near):
            x, y = self._objects[a[near]], self._objects[b[near]]
            head, tail = (cpdist(x, y, scorer=each.similarity) for each in (Prefix, Postfix))
            edit, more, least = edits[near], longer[near], shorter[near]
            enough, digits, inside = least >= _FEWEST_SHARED, same_digits[near], edit == more
            relation[near] = np.select(
                [
                    (head == least) & (enough | digits),
                    digits & inside,
                    enough & inside & ((tail == least) | (edit == 1)),
                    enough & (edit == 1) & (head + tail == least - 2),
                    enough & (edit == 1) & (tail < 2),
                    enough & (edit == 1),
                ],
                [SUFFIXED, DRESSED, EXTENDED, TRANSPOSED, NEXT, MISTYPED],
                DIFFERENT,
            )
        relation[self._alike[a] == self._alike[b]] = DRESSED
        relation[a == b] = SAME
        found[pairs] = relation
        return found
