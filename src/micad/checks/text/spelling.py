"""A slip from a known value, a value that was cut short, and one name written in several ways."""

from bisect import bisect_left
from dataclasses import field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, Reference, findings, joined
from micad.checks.text.columns import checked_columns
from micad.checks.text.common_words import CommonWords
from micad.checks.text.neighbours import Neighbours
from micad.checks.text.slips import (
    MANGLED_BY_CHANCE,
    bare_name,
    differs_in_a_short_word,
    is_mangled,
    is_slip,
    is_transposition,
)
from micad.core.plain import stored
from micad.core.variables import categories
from micad.schemas.facts import Misspelling, Misspelt, MixedStyles

_CROWDING_SAMPLE = 2000  # the commonest values, on which crowding is measured; it bounds the time

# The rest were chosen on the tuning tables.
_SLIP_COMMONER = 3  # how many times as common as a recurring slip its source must be
_VARIANT_COMMONER = 5  # the same for another spelling of a name, to flag its record
_SHORTEST_CUT = 4  # characters that must be left of a value that was cut short
_LONGEST_ACRONYM = 4
# A column holds codes if it has so many values, and this share have one width of at most that.
_MANY_CODES, _ONE_WIDTH_SHARE, _WIDEST_CODE = 20, 0.8, 8
# Crowding before any value is seen: two in a hundred words, and a third of short codes.
_WORD_CROWDING, _CODE_CROWDING, _LONGEST_SHORT_CODE = 0.02, 0.3, 3
_PRIOR_VALUES = 10  # the values' worth of that prior
_LEAST_CROWDING = 0.05  # for variants and cut values, whose crowding is not measured
_LEAST_ROOM = 0.01  # of 1 - crowding, which keeps the evidence finite
_TRANSPOSED_CROWDING = 0.1  # the share of the crowding that is left for a transposition
_MANGLED_COMMONER = 20  # records that the source of a mangled value must have
_MOST_MANGLED_SOURCES = 50  # such values, beyond which a column is no closed list
_CLOSED_SHARE = 0.95  # of the records with a recurring value, that those must cover
_ONLY_SOURCE = 0.99  # the chance that the source is the right one, where it has no rival


class _Source(NamedTuple):
    """Where a value may come from: `how`, the source's `place`, and how many are as close."""

    how: Misspelling
    place: int
    rivals: int = 1


@stored
class Suspect:
    """A value that looks like a misspelling of `source`.

    Attributes:
        confidence: The chance that `source` is the right repair.
        is_style: True for another spelling that is too common to be anyone's error.
    """

    how: Misspelling
    source: str
    evidence: float
    confidence: float
    is_style: bool


@stored
class Vocabulary:
    """A column's values, and the suspects among them.

    Attributes:
        keys: The values in the form in which they are compared, sorted.
        spellings: How each was first written.
        counts: How many records have each.
        crowding: The chance that a true value lies a slip away from a commoner one. It is high
            among codes and first names, and low among the names of firms.
        sound_counts, suspect_counts: The sorted counts of the values that are no suspects, and
            of those that are.
        suspects: By key.
    """

    keys: list[str]
    spellings: list[str]
    counts: np.ndarray
    crowding: float = 1.0
    sound_counts: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    suspect_counts: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    suspects: dict[str, Suspect] = field(default_factory=dict)

    @classmethod
    def fit(cls, values: pd.Series) -> "Vocabulary":
        """Count a column's values, and judge each of them against the others."""
        codes, spellings = categories(values)
        count_of = dict(zip(spellings, np.bincount(codes[codes >= 0]).tolist(), strict=True))
        keys = sorted(spellings)
        counts = np.array([count_of[key] for key in keys])
        vocabulary = cls(keys, [spellings[key] for key in keys], counts)
        sources = vocabulary._sources(keys, counts)
        vocabulary.crowding = vocabulary._measure_crowding(len(keys) - len(sources))
        vocabulary.sound_counts = np.sort(np.delete(counts, list(sources)))
        vocabulary.suspect_counts = np.sort(counts[list(sources)])
        vocabulary.suspects = vocabulary._judge(keys, counts, sources)
        return vocabulary

    def look_up(self, keys: list[str]) -> dict[str, Suspect]:
        """Return the suspects among `keys`, which the reference may or may not have."""
        suspects = {key: self.suspects[key] for key in keys if key in self.suspects}
        new = [key for key in keys if key not in self._key_set]
        if new:
            once = np.ones(len(new), int)  # as each would be counted in its own reference
            suspects |= self._judge(new, once, self._sources(new, once))
        return suspects

    @cached_property
    def _key_set(self) -> set[str]:
        """The keys, for quick look-up."""
        return set(self.keys)

    @cached_property
    def _recurring_places(self) -> np.ndarray:
        """The places of the values that occur more than once. Only these can be a source."""
        return np.flatnonzero(self.counts > 1)

    @cached_property
    def _recurring_keys(self) -> list[str]:
        """The keys at those places, sorted."""
        return [self.keys[place] for place in self._recurring_places.tolist()]

    @cached_property
    def _recurring_neighbours(self) -> Neighbours:
        """An index of those keys."""
        return Neighbours(self._recurring_keys, self.counts[self._recurring_places])

    @cached_property
    def _closed_list(self) -> list[int]:
        """The places of the common values, if they are few and the column has hardly any others."""
        places = np.flatnonzero(self.counts >= _MANGLED_COMMONER)
        is_closed = self.counts[places].sum() >= _CLOSED_SHARE * self.counts[self.counts > 1].sum()
        return places.tolist() if is_closed and len(places) <= _MOST_MANGLED_SOURCES else []

    @cached_property
    def _usual_spellings(self) -> dict[str, int]:
        """The place of the commonest spelling of each recurring name, by its bare name."""
        places = self._recurring_places
        rarest_first = places[np.argsort(self.counts[places], kind="stable")]
        return {bare_name(self.keys[place]): place for place in rarest_first.tolist()}

    @cached_property
    def _code_width(self) -> int:
        """The width of the column's codes, if it holds many of one width; otherwise 0."""
        by_width = np.bincount([len(key) for key in self.keys])
        width = int(by_width.argmax())
        has_one_width = by_width[width] > _ONE_WIDTH_SHARE * len(self.keys)
        holds_codes = len(self.keys) >= _MANY_CODES and has_one_width and width <= _WIDEST_CODE
        return width if holds_codes else 0

    def _measure_crowding(self, sound_values: int) -> float:
        """Return the share of the commonest values that lie a slip from one half as common.

        Only as many are looked at as there are `sound_values`, so that few are slips themselves.
        """
        size = min(max(sound_values, 1), _CROWDING_SAMPLE)
        places = np.argsort(-self.counts, kind="stable")[:size]
        commonest = [self.keys[place] for place in places]
        matches = Neighbours(self.keys, self.counts).nearest(commonest, self.counts[places] / 2)
        crowded = sum(
            is_slip(commonest[value], self.keys[target])
            for value, target in matches[["value", "target"]].to_numpy()
        )
        are_words = np.median([len(key) for key in commonest]) > _LONGEST_SHORT_CODE
        prior = _WORD_CROWDING if are_words else _CODE_CROWDING
        return (crowded + _PRIOR_VALUES * prior) / (len(commonest) + _PRIOR_VALUES)

    def _sources(self, values: list[str], counts: np.ndarray) -> dict[int, _Source]:
        """Return the source of each of the `values` that may come from another, by its place.

        Another spelling of a name comes before a slip, and a slip before a value cut short.
        """
        least = np.where(counts > 1, _SLIP_COMMONER * counts, 1)  # the count a source must exceed
        rare = np.flatnonzero(least < self.counts.max(initial=0))
        sources = self._slip_sources(values, counts, rare, least)
        for place in rare.tolist():
            whole = self._cut_from(values[place])
            if whole is not None and self.counts[whole] > least[place]:
                sources.setdefault(place, _Source("cut", whole))
            if counts[place] == 1 and place not in sources:
                originals = self._mangled_from(values[place])
                if originals:  # a true new value is a rival too
                    sources[place] = _Source("mangled", originals[0], len(originals) + 1)
        for place, value in enumerate(values):
            name = bare_name(value)
            usual = self._usual_spellings.get(name)
            if name and usual is not None and self.keys[usual] != value:
                sources[place] = _Source("variant", usual)
        return sources

    def _slip_sources(
        self, values: list[str], counts: np.ndarray, rare: np.ndarray, least: np.ndarray
    ) -> dict[int, _Source]:
        """Return the sources of the slips among the `values` at the places `rare`, by place."""
        matches = self._recurring_neighbours.nearest([values[k] for k in rare], least[rare])
        sources = {}
        for match, target, rivals in matches[["value", "target", "rivals"]].to_numpy().tolist():
            place, source = int(rare[match]), int(self._recurring_places[target])
            value, key = values[place], self.keys[source]
            # Another letter makes another code or acronym: TN beside IN, SVHD beside SVHC.
            are_codes = len(value) == len(key) == self._code_width
            are_acronyms = counts[place] > 1 and self._is_acronym(source)
            if not (are_codes or are_acronyms) and is_slip(value, key):
                sources[place] = _Source("slip", source, rivals)
        return sources

    def _cut_from(self, value: str) -> int | None:
        """Return the place of the only recurring key that goes on from `value` in mid-word."""
        if len(value) < _SHORTEST_CUT:
            return None
        keys = self._recurring_keys
        after = bisect_left(keys, value + "\x01")
        longer = [key for key in keys[after : after + 2] if key.startswith(value)]
        if len(longer) == 1 and keys[after][len(value) - 1 : len(value) + 1].isalpha():
            return int(self._recurring_places[after])
        return None

    def _mangled_from(self, value: str) -> list[int]:
        """Return the places of the common values of which `value` may be a mangled copy."""
        return [
            place
            for place in self._closed_list
            if len(self.keys[place]) == len(value) and is_mangled(value, self.keys[place])
        ]

    def _is_acronym(self, place: int) -> bool:
        """Return True if the value at this place is one letter, or a few capitals."""
        length = len(self.keys[place])
        return length == 1 or (length <= _LONGEST_ACRONYM and self.spellings[place].isupper())

    def _judge(
        self, values: list[str], counts: np.ndarray, sources: dict[int, _Source]
    ) -> dict[str, Suspect]:
        """Return the suspects among the `values` that have `sources`, by key.

        evidence = -log(2 x share of sound records with a value so rare x odds of crowding)
        """
        total = self.counts.sum()
        sound_records_up_to = np.append(0, self.sound_counts.cumsum())
        suspects = {}
        for place, source in sources.items():
            count, rivals = counts[place], source.rivals
            # A value is as rare if it is less than twice as common. This one counts for half.
            rare_values = self.sound_counts.searchsorted(2 * count - 1, "right")
            as_rare = sound_records_up_to[rare_values] + count / 2
            crowding = self._crowding_like(values[place], count, source)
            room = max(1 - crowding, _LEAST_ROOM)
            evidence = float(np.log(0.5 * total / as_rare * room / crowding))
            is_style = False
            if source.how == "variant":
                is_much_rarer = self.counts[source.place] >= _VARIANT_COMMONER * count
                is_style = not (evidence > STRONG and is_much_rarer)
                rivals = 2 if is_style else 1  # either of two usual spellings may be the wanted one
            chance = self._chance_misspelt(count, crowding)
            if count > 1 and chance < 0.5 and source.how != "variant":
                continue  # a value that recurs has the benefit of the doubt
            confidence = min(chance, room) * (_ONLY_SOURCE if rivals == 1 else 1 / rivals)
            spelling = self.spellings[source.place]
            suspects[values[place]] = Suspect(source.how, spelling, evidence, confidence, is_style)
        return suspects

    def _crowding_like(self, value: str, count: int, source: _Source) -> float:
        """Return the chance that a true value lies as close to a commoner one, in the same way."""
        key = self.keys[source.place]
        if source.how == "mangled":
            return MANGLED_BY_CHANCE
        if source.how != "slip":
            return max(self.crowding, _LEAST_CROWDING)
        crowding = max(self.crowding, _WORD_CROWDING)
        if count == 1 and is_transposition(value, key):
            return crowding * _TRANSPOSED_CROWDING
        return max(crowding, _CODE_CROWDING) if differs_in_a_short_word(value, key) else crowding

    def _chance_misspelt(self, count: int, crowding: float) -> float:
        """Return the chance that a suspect with this count is no true value.

        It is 1 less the false discovery rate among the values that are about as common: the true
        ones that `crowding` would make suspects, over the suspects that there are. So a column
        that is full of slips is repaired, and one near miss among many rare names is not.
        """
        band = [count / 2, 2 * count - 1]
        sound = np.diff(self.sound_counts.searchsorted(band, "right")).item()
        suspects = np.diff(self.suspect_counts.searchsorted(band, "right")).item()
        # An edit that is rarer among true values makes up as small a part of the suspects.
        alike = suspects * min(crowding / max(self.crowding, _WORD_CROWDING), 1)
        return max(1 - crowding * (sound + 0.5) / max(alike, 1), 0.0)


@stored
class Spelling(Check):
    """Finds the misspelt values of categories, from each column's vocabulary."""

    name = "spelling"

    vocabularies: dict[str, Vocabulary]
    common_words: dict[str, CommonWords]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Learn the vocabulary of each category but the invoice number, and the common words."""
        recipe, roles = reference.recipe, reference.roles
        vocabularies, common_words = {}, {}
        for name in checked_columns(recipe, ("category",)):
            values = _once_a_document(recipe.longest_with([name]), name, roles.document)
            if name != roles.reference and values.count():
                vocabularies[name] = Vocabulary.fit(values)
        for name in checked_columns(recipe, ("category", "text")):
            if words := CommonWords.fit(recipe.reference[name]):
                common_words[name] = words
        return cls(vocabularies, common_words)

    def run(self, batch: Batch) -> Outcome:
        """Return a finding for each misspelt cell. Those with the same value have one cause."""
        names = sorted({*self.vocabularies, *self.common_words} & set(batch.records))
        return Outcome(joined([self._misspelt(batch, name) for name in names]))

    def _suspects(self, name: str, spellings: dict[str, str]) -> dict[str, Suspect]:
        """Return the suspects among a column's values, by key."""
        suspects = {}
        if name in self.common_words:
            for key, slip in self.common_words[name].slips_in(spellings).items():
                suspects[key] = Suspect("slip", slip.mended, slip.evidence, slip.confidence, False)
        if name in self.vocabularies:
            for key, suspect in self.vocabularies[name].look_up(list(spellings)).items():
                if key not in suspects or suspect.evidence > STRONG:
                    suspects[key] = suspect
        return suspects

    def _misspelt(self, batch: Batch, name: str) -> pd.DataFrame:
        """Return the findings on one column."""
        codes, spellings = batch.categories(name)
        suspects = self._suspects(name, spellings)
        if not suspects:
            return findings()
        fields_by_code = {}
        for code, (key, spelling) in enumerate(spellings.items()):
            if key in suspects:
                suspect = suspects[key]
                facts = Misspelt(name, spelling, suspect.source, suspect.how)
                fields_by_code[code] = {
                    "check": "format" if suspect.how == "cut" else self.name,
                    "pattern": suspect.how,
                    "facts": facts,
                    "cause_facts": MixedStyles(name) if suspect.is_style else facts,
                    "expected": suspect.source,
                    "evidence": suspect.evidence,
                    "confidence": suspect.confidence,
                    "weight": 0.0 if suspect.is_style else 1.0,
                }
        by_code = pd.DataFrame(list(fields_by_code.values()), index=list(fields_by_code))
        rows = np.flatnonzero(np.isin(codes, by_code.index))
        fields = by_code.loc[codes[rows]]
        return findings(rows=rows, variable=name, **fields)


def _once_a_document(table: pd.DataFrame, name: str, document: str | None) -> pd.Series:
    """Return a column without its repeats in a document, whose lines copy what was typed once."""
    if document not in table or document == name:
        return table[name]
    return table[name][table[document].isna() | ~table.duplicated([document, name])]
