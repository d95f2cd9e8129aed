"""Finding the unit or currency that a column's numbers share."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.reading.cells import LETTERS, matches
from micad.reading.numerals import SCALES, Units, by_both_marks, split_affixes

_SHARED = 0.2  # of the cells; a rarer affix is a slip
# A12, R 12, 12B, 4th and 12 High Street name something.
_CODE = rf"([{LETTERS}]+|[a-z] )\d+|\d+(st|nd|rd|th|(?-i:[A-Z]+| [A-Z][a-z]+ [A-Z].*))"


def find_units(texts: pa.Array) -> Units:
    """Return the affixes that `texts` share, each with the factor that it stands for.

    Another unit is left out, so that 12 lb among kilograms is a stray and not 12 kg.
    """
    texts = texts[:: max(len(texts) // 5_000, 1)]
    if not matches(texts, rf'.*\d.*[{LETTERS}°‰"].*|.*[{LETTERS}].*\d.*').any():
        return ()
    codes = matches(texts, _CODE) & ~matches(texts, r"\d+([kmgt][bw]|[wv]|kg|[kcm]m|ml)")
    affixes, digits = split_affixes(texts)
    if affixes.null_count > (1 - _SHARED) * len(texts) or codes.all():
        return ()
    numbers = np.fmax(*by_both_marks(digits))
    cells = pd.DataFrame({"affix": affixes.to_pylist(), "number": numbers, "code": codes}).dropna()
    seen = cells.groupby("affix").agg(
        rows=("number", "size"),
        distinct=("number", "nunique"),
        middle=("number", "median"),
        code=("code", "mean"),
    )
    bare = seen["rows"].get("#", 0)
    seen = seen.drop("#", errors="ignore").sort_values("rows", ascending=False, kind="stable")
    if "#dr" in seen.index and "#cr" not in seen.index and bare > _SHARED * len(texts):
        return (("#dr", -1.0),)  # marked against unmarked amounts, as on a bank statement
    usual = seen[seen["code"] < 0.95]
    if usual.empty or matches(texts, r"0\d+ ?\D+").mean() > 0.02:  # 007 EU is a code
        return ()
    top, several = usual.index[0], min(len(texts), 3)
    scales = [affix for affix in seen.index if affix in SCALES]
    if top in SCALES and (len(scales) > 1 or (top == "#k" and bare)):
        family = scales
    elif top.strip("#") in _currencies():
        family = [affix for affix in usual.index if affix.strip("#") in _currencies()]
        several = min(len(texts), 10)  # TOP 10 is no price in Tonga
    elif top.startswith("#") and top not in ("#dr", "#cr"):  # a word in front names: Ward 3
        family = [a for a in usual.index if _same_unit(a, top, seen["middle"])]
    else:
        return ()
    rows, distinct = seen.loc[family, ["rows", "distinct"]].sum()
    if rows < _SHARED * len(texts) or distinct < several:
        return ()
    return tuple(SCALES.items()) if family is scales else tuple((affix, 1.0) for affix in family)


def _same_unit(affix: str, top: str, middles: pd.Series) -> bool:
    """Whether `affix` is `top` in another spelling: its plural, or its word with like numbers."""
    short, long = sorted((affix, top), key=len)
    if affix == top or (len(short) > 2 and long == short + "s"):
        return True
    abbreviated = affix[:2] == top[:2] and len(long) > 4
    return bool(abbreviated and abs(middles[affix] - middles[top]) <= abs(middles[top]) / 2)


@cache
def _currencies() -> frozenset[str]:
    """The ISO codes, and the signs used at home in the larger economies, as affixes spell them."""
    from babel import Locale

    homes = "en_ZA en_PK en_KE en_MY id_ID es_PE es_BO de_CH sv_SE pl_PL cs_CZ hu_HU ro_RO ru_RU"
    signs = [s for home in homes.split() for s in Locale.parse(home).currency_symbols.values()]
    names = [*Locale("en").currencies, *signs]
    return frozenset(re.sub(r"[. ]", "", name).lower() for name in names)
