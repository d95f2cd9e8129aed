"""A slip from a known value, a value that was cut short, and one name written in several ways."""

import re
from bisect import bisect_left
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA

from micad.checks.base import STRONG, Batch, Check, Outcome, Reference, findings, joined
from micad.checks.text.columns import PERVASIVE, text_columns
from micad.checks.text.neighbours import Neighbours
from micad.core.plain import stored
from micad.core.variables import categories
from micad.core.wording import show

_COMMONER = 3  # how many times as common as a recurring slip its source must be
_MANY_CODES, _WIDEST_CODE = 20, 8
_SAMPLE = 2000
_LEGAL_FORMS = re.compile(
    r"^the |(?:\W+(?:ltd|limited|llp|llc|inc|incorporated|plc|corp|corporation|co|company|gmbh|ag"
    r"|kg|sa|sarl|sas|srl|spa|bv|nv|ab|oy|pty|cic))+\W*$"
)
_NUMBER = re.compile(r"\d+")
_KINDS = {
    "slip": ("spelling", "looks like a slip from"),
    "variant": ("spelling", "is another spelling of"),
    "cut": ("format", "looks cut short from"),
}


@stored
class Vocabulary:
    """A column's values in sorted order, and the suspects among them.

    `crowding` is the chance that a true value lies a slip away from a commoner one: high among
    codes and first names, and low among the names of firms.
    """

    keys: list[str]
    spellings: list[str]
    counts: np.ndarray
    crowding: float = 1.0
    sound: np.ndarray | None = None  # the sorted counts of the values that are no suspects
    suspects: dict[str, list] | None = None

    @classmethod
    def fit(cls, values: pd.Series) -> "Vocabulary":
        codes, spellings = categories(values)
        counts = dict(zip(spellings, np.bincount(codes[codes >= 0]).tolist(), strict=True))
        keys = sorted(spellings)
        self = cls(keys, [spellings[key] for key in keys], np.array([counts[key] for key in keys]))
        sources = self._sources(keys, self.counts)
        established = [keys[k] for k in np.argsort(-self.counts, kind="stable")[:_SAMPLE]]
        established = established[: max(len(keys) - len(sources), 1)]
        least = np.array([counts[key] for key in established]) / 2
        close = Neighbours(keys, self.counts).nearest(established, least)
        crowded = sum(
            is_slip(established[v], keys[t]) for v, t in close[["value", "target"]].to_numpy()
        )
        # Before any are seen, two in a hundred words are neighbours, and a third of short codes.
        prior = 0.02 if np.median([len(key) for key in established]) > 3 else 0.3
        self.crowding = (crowded + 10 * prior) / (len(established) + 10)
        self.sound = np.sort(np.delete(self.counts, list(sources)))
        self.suspects = self._judged(keys, self.counts, sources)
        return self

    def look_up(self, keys: list[str]) -> dict[str, list]:
        """Return the kind, source, evidence, confidence and weight of the suspects among `keys`."""
        known, suspects = self._known, self.suspects or {}
        new = [key for key in keys if key not in known]
        once = np.ones(len(new), int)  # as it would be counted in its own reference
        found = self._judged(new, once, self._sources(new, once)) if new else {}
        return found | {key: suspects[key] for key in keys if key in suspects}

    @cached_property
    def _known(self) -> set[str]:
        return set(self.keys)

    @cached_property
    def _recurring(self) -> tuple[np.ndarray, list[str], Neighbours]:
        """The values that can be a source: their places, themselves, and their index."""
        places = np.flatnonzero(self.counts > 1)
        keys = [self.keys[k] for k in places.tolist()]
        return places, keys, Neighbours(keys, self.counts[places])

    @cached_property
    def _usual(self) -> dict[str, int]:
        """The commonest spelling of each name that recurs."""
        places = self._recurring[0]
        places = places[np.argsort(self.counts[places], kind="stable")]
        return {bare_name(self.keys[k]): k for k in places.tolist()}

    @cached_property
    def _code_width(self) -> int:
        """Among many codes of one width, another letter makes another code: TN beside IN."""
        widths = np.bincount([len(key) for key in self.keys])
        coded = len(self.keys) >= _MANY_CODES and widths.max() > 0.8 * len(self.keys)
        return int(widths.argmax()) if coded and widths.argmax() <= _WIDEST_CODE else 0

    def _sources(self, values: list[str], counts: np.ndarray) -> dict[int, tuple[str, int, int]]:
        """For each value that may come from a commoner one: how, from which, and of how many."""
        least = np.where(counts > 1, _COMMONER * counts, 1)
        (common, keys, neighbours), width = self._recurring, self._code_width
        rare = np.flatnonzero(least < self.counts.max(initial=0))
        close = neighbours.nearest([values[k] for k in rare], least[rare])
        found = {
            int(rare[value]): ("slip", int(common[target]), rivals)
            for value, target, rivals in close[["value", "target", "rivals"]].to_numpy().tolist()
            if is_slip(values[rare[value]], keys[target])
            and not (len(values[rare[value]]) == len(keys[target]) == width)
            and not (counts[rare[value]] > 1 and self._is_acronym(common[target]))
        }
        for k in rare.tolist():
            at, text = bisect_left(keys, values[k] + "\x01"), values[k]
            longer = [j for j in (at, at + 1) if j < len(keys) and keys[j].startswith(text)]
            mid_word = len(longer) == 1 and keys[at][len(text) - 1 : len(text) + 1].isalpha()
            if mid_word and len(text) >= 4 and self.counts[common[at]] > least[k]:
                found.setdefault(k, ("cut", int(common[at]), 1))
        for k, text in enumerate(values):
            source = self._usual.get(bare := bare_name(text), -1)
            if bare and source >= 0 and self.keys[source] != text:
                found[k] = ("variant", source, 1)
        return found

    def _is_acronym(self, place: int) -> bool:
        """Another letter makes another acronym: SVHD beside SVHC, t beside f."""
        key = self.keys[place]
        return len(key) == 1 or (len(key) <= 4 and self.spellings[place].isupper())

    def _judged(
        self, values: list[str], counts: np.ndarray, sources: dict[int, tuple[str, int, int]]
    ) -> dict[str, list]:
        """evidence = -log(2 x share of sound records with a value so rare x odds of crowding)."""
        assert self.sound is not None
        total, below, judged = self.counts.sum(), np.append(0, self.sound.cumsum()), {}
        for k, (kind, source, rivals) in sources.items():
            as_rare = below[self.sound.searchsorted(2 * counts[k] - 1, "right")] + counts[k] / 2
            crowding = self.crowding if kind == "slip" else max(self.crowding, 0.05)
            evidence = float(np.log(0.5 * total / as_rare * max(1 - crowding, 0.01) / crowding))
            flags = counts[k] < PERVASIVE * total
            if kind == "variant":  # it is the same name, but only a rare spelling is anyone's error
                flags &= evidence > STRONG and self.counts[source] >= 5 * counts[k]
                evidence, rivals = max(evidence, STRONG + 2), 1 if flags else 2
            sure = 1 / (1 + np.exp(STRONG - 1 - evidence)) * (0.99 if rivals == 1 else 1 / rivals)
            if flags or evidence > STRONG:
                judged[values[k]] = [
                    kind,
                    self.spellings[source],
                    evidence,
                    float(sure),
                    bool(flags),
                ]
        return judged


@stored
class Spelling(Check):
    name = "spelling"

    vocabularies: dict[str, Vocabulary]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        recipe = reference.recipe
        names = [n for n in text_columns(recipe, ("category",)) if n != reference.roles.reference]
        columns = {name: recipe.longest_with([name])[name] for name in names}
        return cls({name: Vocabulary.fit(each) for name, each in columns.items() if each.count()})

    def run(self, batch: Batch) -> Outcome:
        found = []
        for name, vocabulary in self.vocabularies.items():
            codes, spellings = batch.categories(name)
            if not (suspects := vocabulary.look_up(list(spellings))):
                continue
            table = pd.DataFrame(
                [
                    (code, *_told(name, spellings[key], *suspects[key]))
                    for code, key in enumerate(spellings)
                    if key in suspects
                ],
                columns=["code", "check", "group", "expected", "evidence", "confidence", "weight"],
            ).set_index("code")
            rows = np.flatnonzero(np.isin(codes, table.index))
            own = table.loc[codes[rows]]
            found.append(findings(rows=rows, variable=name, message=own["group"], **own))
        return Outcome(joined(found))


def _told(name: str, text: str, kind: str, source: str, *figures: float) -> tuple:
    check, words = _KINDS[kind]
    return check, f"{name} is {show(text)}, which {words} {show(source)}", source, *figures


def bare_name(name: str) -> str:
    """A name without its legal form, punctuation and spaces; empty for a code or a symbol."""
    name = _LEGAL_FORMS.sub("", name.replace("&", " and "))
    return (
        "" if re.search(r"\d\W+\d|[<>=+#]|^\W*\d|^\w?\w-$", name) else re.sub(r"[\W_]+", "", name)
    )


def is_slip(text: str, source: str) -> bool:
    """Whether two close texts differ as slips do: by a keystroke here and there.

    Codes of one shape are neighbours, and so are names with another word: `Block A`, `Block B`.
    """
    if (masked := _NUMBER.sub("0", text)) == (other := _NUMBER.sub("0", source)):
        return False
    outlines = [re.sub(r"[^\W\d]", "a", each) for each in (masked, other)]
    if outlines[0] == outlines[1] and "0" in outlines[0]:
        renumbered = re.findall(r"\d+", text) != re.findall(r"\d+", source)
        if renumbered or "aaaa" not in outlines[0]:
            return False
    if (edits := OSA.distance(text, source)) > 1:
        if len(text) != len(source):
            return edits == 2 and len(source) >= 12 and text not in source and source not in text
        wrong = "".join("x" if a != b else " " for a, b in zip(text, source, strict=True))
        # Another first syllable makes another word: internal, external.
        if wrong.count("x") > edits + 1 or "xxx" in wrong or wrong.rstrip() == "xx":
            return False
        # Several slips in one value have one cause, such as a letter that always comes out wrong.
        typed = {a for a, b in zip(text, source, strict=True) if a != b}
        if len(typed) > 1 and (edits > 2 or len(source) < 12):
            return False
    words = [re.findall(r"[^\W_]+", each) for each in (text, source)]
    if len(words[0]) != len(words[1]) or len(words[0]) == 1:
        return True
    differing = [pair for pair in zip(*words, strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return bool(differing) or text[-1:].isalnum()
    return OSA.distance(*differing[0]) <= max(map(len, differing[0])) / 3
