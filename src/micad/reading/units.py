"""Finding the unit or currency that a column's numbers share.

`numerals.py` explains affixes. The shares and counts here are rules of thumb.
"""

import re
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.reading.arrays import LETTERS, fullmatch, thinned
from micad.reading.numerals import SCALES, Units, parse_with_both_marks, split_affixes

_CELLS_TO_LOOK_AT = 5_000
_MIN_UNIT_SHARE = 0.2  # of the cells; a rarer affix is a typing error
_MAX_CODE_SHARE = 0.95  # of an affix's cells that look like codes; from here on it is no unit
_MAX_PADDED_SHARE = 0.02  # of the cells with a leading zero: 007 EU is a code
# A quantity varies, so a unit must come with several different numbers.
_MIN_DISTINCT_NUMBERS = 3
_MIN_DISTINCT_PRICES = 10  # more for a currency: TOP 10 is no price in Tonga

_DIGIT_AND_LETTER = rf'.*\d.*[{LETTERS}°‰"].*|.*[{LETTERS}].*\d.*'
# A12, R-12, R 12, 12B, 4th and 12 High Street name something, but 12GB and 12KG measure it.
_CODE = rf"([{LETTERS}]+-?|[a-z] )\d+|\d+(st|nd|rd|th|(?-i:[A-Z]+| [A-Z][a-z]+ [A-Z].*))"
_ATTACHED_UNIT = r"\d+([kmgt][bw]|[wv]|kg|[kcm]m|ml)"
_BARE = "#"  # the affix of a number without words
# Locales of larger economies that write their own currency in letters, such as R, Rp or zł.
_LOCALES = "en_ZA en_PK en_KE en_MY id_ID es_PE es_BO de_CH sv_SE pl_PL cs_CZ hu_HU ro_RO ru_RU"


def find_units(texts: pa.Array) -> Units:
    """Return the affixes that a column's texts share, each with the factor that it stands for.

    Only one unit is accepted, so that 12 lb among kilograms is a stray and not 12 kg.
    """
    texts = thinned(texts, _CELLS_TO_LOOK_AT)
    affixes = _count_affixes(texts)
    if affixes is None:
        return ()
    bare_cells = affixes["cells"].get(_BARE, 0)
    affixes = affixes.drop(_BARE, errors="ignore")
    only_debits_are_marked = "#dr" in affixes.index and "#cr" not in affixes.index
    if only_debits_are_marked and bare_cells > _MIN_UNIT_SHARE * len(texts):
        return (("#dr", -1.0),)  # as on a bank statement
    if fullmatch(texts, r"0\d+ ?\D+").mean() > _MAX_PADDED_SHARE:
        return ()
    return _choose_units(affixes, len(texts), has_bare_numbers=bare_cells > 0)


def _count_affixes(texts: pa.Array) -> pd.DataFrame | None:
    """Return a row for each affix, the commonest first, or None if the texts can have no unit.

    The columns are the number of `cells`, of `distinct` numbers, their `median`, and the
    `code_share` of cells that look like codes.
    """
    if not fullmatch(texts, _DIGIT_AND_LETTER).any():
        return None
    is_code = fullmatch(texts, _CODE) & ~fullmatch(texts, _ATTACHED_UNIT)
    affixes, digits = split_affixes(texts)
    if affixes.null_count > (1 - _MIN_UNIT_SHARE) * len(texts) or is_code.all():
        return None
    numbers = np.fmax(*parse_with_both_marks(digits))
    cells = pd.DataFrame({"affix": affixes.to_pylist(), "number": numbers, "is_code": is_code})
    by_affix = cells.dropna().groupby("affix")
    counts = by_affix.agg(
        cells=("number", "size"),
        distinct=("number", "nunique"),
        median=("number", "median"),
        code_share=("is_code", "mean"),
    )
    return counts.sort_values("cells", ascending=False, kind="stable")


def _choose_units(affixes: pd.DataFrame, cell_count: int, *, has_bare_numbers: bool) -> Units:
    """Return the commonest affix with those of its family, if together they are frequent enough.

    A family is the scales (K, M, bn), the currencies, or the spellings of one unit.

    Args:
        affixes: The table from `_count_affixes`, without the bare numbers.
        cell_count: The number of cells that were looked at.
        has_bare_numbers: Whether any of them has no affix.
    """
    candidates = affixes.index[affixes["code_share"] < _MAX_CODE_SHARE]
    if candidates.empty:
        return ()
    commonest = candidates[0]

    def is_shared(family: list[str], min_distinct: int) -> bool:
        """Return True if the family fills enough cells, with enough different numbers."""
        cells, distinct = affixes.loc[family, ["cells", "distinct"]].sum()
        return cells >= _MIN_UNIT_SHARE * cell_count and distinct >= min(cell_count, min_distinct)

    # A lone m is metres. It means millions only beside another scale.
    scales = [affix for affix in affixes.index if affix in SCALES]
    if commonest in SCALES and (len(scales) > 1 or (commonest == "#k" and has_bare_numbers)):
        return tuple(SCALES.items()) if is_shared(scales, _MIN_DISTINCT_NUMBERS) else ()

    if is_currency(commonest):
        family = [affix for affix in candidates if is_currency(affix)]
        min_distinct = _MIN_DISTINCT_PRICES
    elif commonest.startswith("#") and commonest not in ("#dr", "#cr"):
        medians = affixes["median"]
        family = [affix for affix in candidates if _is_same_unit(affix, commonest, medians)]
        min_distinct = _MIN_DISTINCT_NUMBERS
    else:  # a word in front names something, as in Ward 3
        return ()
    return tuple((affix, 1.0) for affix in family) if is_shared(family, min_distinct) else ()


def _is_same_unit(affix: str, unit: str, medians: pd.Series) -> bool:
    """Return True if `affix` is `unit`, its plural, or its abbreviation with similar numbers.

    Args:
        affix: The affix in question.
        unit: The column's commonest affix.
        medians: The median number of each affix.
    """
    shorter, longer = sorted((affix, unit), key=len)
    is_single_letter = len(shorter) <= len("#m")  # ms is not the plural of m
    if affix == unit or (not is_single_letter and longer == shorter + "s"):
        return True
    same_first_letter = affix[:2] == unit[:2]
    is_spelt_out = len(longer) > len("#min")
    similar_numbers = abs(medians[affix] - medians[unit]) <= abs(medians[unit]) / 2
    return bool(same_first_letter and is_spelt_out and similar_numbers)


def is_currency(affix: str) -> bool:
    """Return True if the affix is a currency's code or sign, before or after the number."""
    return affix.strip("#") in _currency_names()


@cache
def _currency_names() -> frozenset[str]:
    """Return the ISO codes of currencies and their local signs, spelt as in an affix."""
    from babel import Locale

    names = list(Locale("en").currencies)
    for locale in _LOCALES.split():
        names += Locale.parse(locale).currency_symbols.values()
    return frozenset(re.sub(r"[. ]", "", name).lower() for name in names)
