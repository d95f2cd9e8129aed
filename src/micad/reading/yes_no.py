"""Columns of yes and no, whose spelling changes from one export to the next."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.cells import as_text, blank_words, on_distinct

TRUE = {"1", "yes", "y", "true", "t", "ja", "j", "oui", "si", "sí", "sim", "wahr", "vrai"}
FALSE = {"0", "no", "n", "false", "f", "nein", "nee", "non", "não", "falsch", "faux"}


def find_yes_no(values: pa.Array) -> tuple[str, str] | None:
    """Return the usual spellings of yes and no, if the sampled `values` hold little else."""
    if len(pc.unique(values)) > 20:
        return None
    texts = as_text(values)
    words, sizes = texts.filter(~blank_words(texts)).value_counts().flatten()
    counts = Counter(dict(zip(words.to_pylist(), sizes.to_pylist(), strict=True)))
    yes, no = ([w for w, _ in counts.most_common() if w.lower() in side] for side in (TRUE, FALSE))
    if not yes + no or sum(counts[word] for word in yes + no) < 0.95 * counts.total():
        return None
    # T, F and N are three codes, and a lone N may be the north.
    letters = [len({word.lower() for word in side if len(word) == 1}) for side in (yes, no)]
    if max(letters) > 1 or (any(letters) and not (yes and no)):
        return None
    return (*yes, "Yes")[0], (*no, "No")[0]


def respell(texts: pa.Array, yes_no: tuple[str, str]) -> pa.Array:
    """Return `texts` with every other word for yes or no spelt as in `yes_no`."""
    usual = {word: yes_no[word in FALSE] for word in TRUE | FALSE}
    usual = {word: spelling for word, spelling in usual.items() if word != spelling.lower()}

    def respelt(words: pa.Array) -> pa.Array:
        keys = (word.lower().removesuffix(".0") for word in words.to_pylist())
        return pc.coalesce(pa.array(map(usual.get, keys), pa.string()), words)

    return on_distinct(texts, respelt)
