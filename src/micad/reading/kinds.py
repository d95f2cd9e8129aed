"""Telling from a column's name and values what it holds."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.config.reading import Kind
from micad.reading.cells import LETTERS, STAMP, as_text, blank_words, is_numeric, is_text, matches
from micad.reading.dates import by_both_orders, parse_dates, seem_codes
from micad.reading.numerals import CLOCK, by_both_marks, parse_numbers
from micad.reading.placeholders import NO_DATE
from micad.reading.samples import Sample
from micad.reading.units import find_units

# Patterns for a name in lower-case words, such as "policy number" for PolicyNumber.
_ID = (
    r"(.* )?(id|uuid|guid|identifier|key|no|nr|number|ref|reference|#)|id .*|.*nummer|"
    r"(id|claim|order|customer|user|account|product|inv(oice)?|policy|trans(action)?|record|employee|"
    r"member|case|item|client|vendor|supplier|patient|store)(id|no|nr| ?num|number)"
)
_INVOICE = r"(.* )?(inv(oice)?( ?(no|nr|num|number|ref|#))?|ref|reference)"
_INDEX = r"(.* )?(index|idx|num|seq|serial|rowid|rownames)|row|unnamed \d+|index level \d+"
_CODE = (
    r"(.* )?(code|zip ?\d?|zipcode|postcode|postal|plz|cep|fips|sku|ean|upc|gtin|isbn|mcc|npi|"
    r"phone|iban|barcode)|(code|codigo|código) .*|product|provider|supplier|vendor|customer|"
    r"merchant|block|lot|account|store|branch|department|cost cent(er|re)|procedure|diagnosis|"
    r"cpt|hcpcs|drg|icd ?\d*"
)
_QUANTITY = (
    r"(.* )?(amount|amt|price|cost|value|total|fee|bill|salary|income|revenue|balance|quantity|"
    r"qty|count|age|weight|area|sales|days|score)"
)
_DATE = (
    r"(?!.*\bto date)(.* )?(date|datum|fecha|dob|timestamp|datetime)( .*)?|day|.*datum|"
    r"(.*ed|paid|sent|sold|due|born) (at|on)"
)

_MIN_ROWS = 20  # fewer values than this may all differ by chance
_LONG = 200  # characters on average; a model keeps its categories in memory
_NEARLY_ALL = 0.9
_STRAY_SHARE = 0.36  # about a third
_CODE_SHAPE = rf"[{LETTERS}]+[-_/]?\d[\w./-]*|\d+[-_/]?([{LETTERS}]\w*|\+)|\d+[-_/][\d_/-]+"
_PADDED = r"\d+[.,]\d+0"

RUNNING = "a running number"


class Guess(NamedTuple):
    """A column's kind, and what speaks for it."""

    kind: Kind
    note: str = ""
    digits: bool = False
    running_number: bool = False


def id_rank(name: str) -> int:
    """How strongly `name` says that its column identifies records, from 0 to 3."""
    return sum(_named(name, pattern) for pattern in (_ID, "(.* )?id", "id"))


def guess_kind(name: str, sample: Sample, *, quantity: bool = False) -> Guess:
    """Return what the sampled column holds. With `quantity`, digits are never a code or an id."""
    values = sample.values
    if is_text(values):
        if (pc.mean(pc.utf8_length(values)).as_py() or 0) > _LONG:
            return Guess("text", "long text")
        values = values.filter(~blank_words(values))
    if not len(values):
        return Guess("empty", "no values")
    if values.type == STAMP:
        return Guess("date")
    if pa.types.is_boolean(values.type) or (sample.categorical and not is_text(values)):
        return Guess("category", digits=is_numeric(values))
    if pa.types.is_duration(values.type):
        return Guess("number", "a duration, in seconds")
    if (
        _named(name, _INVOICE)
        and not quantity
        and 0.5 < sample.distinct_share(as_text(values)) < _NEARLY_ALL
        and matches(as_text(values), r"\d+[.,]\d\d?").mean() < 0.2  # or it is the amount
    ):
        return Guess("text", "a reference that seldom repeats")
    if sample.categorical:
        return _guess_text(name, sample)
    numbers = np.asarray(parse_numbers(values, "."))
    if is_text(values) and np.isnan(numbers).any():
        reads = by_both_marks(values, find_units(values))
        usual, other = sorted(reads, key=lambda read: np.isnan(read).sum())
        numbers = np.where(np.isnan(usual) & sample.typed.any(), other, usual)
    strays = np.isnan(numbers)
    named = quantity or _named(name, _QUANTITY)
    if _are_numbers(numbers[~strays], values.filter(strays), named) and not _are_ratios(values):
        return _guess_digits(name, sample, values.filter(~strays), numbers[~strays], quantity)
    if _are_dates(values, counts=False) and (_named(name, _DATE) or not seem_codes(values)):
        return Guess("date")
    return _guess_text(name, sample)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub("([a-z])([A-Z])", r"\1 \2", name))).lower()


def _named(name: str, pattern: str) -> bool:
    return re.fullmatch(pattern, _words(name)) is not None


def _are_numbers(numbers: np.ndarray, strays: pa.Array, named: bool) -> bool:
    """Whether the `strays` are slips among numbers, and not the rest of a set of categories."""
    count = len(numbers) + len(strays)
    if len(numbers) <= len(strays):
        return False
    few = max(0.01 * count, 2 if count >= 10 else 1)
    if len(strays) <= few:
        return True
    fractions = (numbers != np.round(numbers)).mean() > 0.02
    if fractions and len(strays) <= _STRAY_SHARE * count:
        return True
    if not named and matches(as_text(strays), _CODE_SHAPE).sum() > max(few, 0.05 * count):
        return False
    measured = named or fractions or len(np.unique(numbers)) > min(count / 3, 50)
    return bool(measured or len(strays) <= 0.05 * count)


def _are_ratios(values: pa.Array) -> bool:
    """Whether values such as 50:50 are shares of one whole, or a few pairs that fit no clock."""
    if not is_text(values) or matches(values[:500], r"\d{1,4}:\d{1,4}").mean() < 0.9:
        return False
    pairs = pc.extract_regex(pc.unique(values), r"^(?P<a>\d{1,4}):(?P<b>\d{1,4})$").drop_null()
    left, right = (np.asarray(side.cast(pa.int64())) for side in pairs.flatten())
    return bool((left + right == 100).mean() > 0.5 or (len(pairs) < 10 and left.max() > 24))


def _are_accounts(numbers: np.ndarray) -> bool:
    """Whether whole numbers look like a chart of accounts: one width, repeated, and scattered.

    A rounded quantity fills most steps of its grid; codes leave most of them empty.
    """
    distinct, counts = np.unique(numbers, return_counts=True)
    if not 3 <= len(distinct) <= len(numbers) / 5 or distinct[0] < 1_000 or distinct[-1] > 1e15:
        return False
    codes = distinct.astype(np.int64)
    steps = (codes[-1] - codes[0]) // np.gcd.reduce(np.diff(codes)) + 1
    years = codes[0] >= 1_500 and codes[-1] <= 2_100
    one_width = len(str(codes[0])) == len(str(codes[-1]))
    repeated = (counts == 1).mean() < 0.25
    prices = np.isin(codes % 100, (49, 90, 95, 99)).mean() >= 0.5 or not (codes % 250).any()
    return bool(one_width and repeated and not years and not prices and len(codes) < 0.35 * steps)


def _twins(texts: pa.Array) -> str:
    """Name two of `texts` that differ only in the zeros that end their decimals, if any do."""
    padded = texts.filter(pc.ends_with(texts, "0"))
    padded = padded.filter(matches(padded, _PADDED))
    for zeros in ("0", "0+") if len(padded) else ():
        bare = pc.replace_substring_regex(padded, rf"([.,]\d+?){zeros}$", r"\1")
        if (place := pc.index(pc.is_in(bare, texts), True).as_py()) >= 0:
            return f"{bare[place]} and {padded[place]}"
    return ""


def _are_dotted_codes(texts: pa.Array, named: bool, twins: bool) -> bool:
    """Whether values such as 4000.1 and 4000.10 are accounts or sections, and not fractions."""
    distinct = pc.unique(texts).to_pylist()
    widths = {len(re.split("[.,]", text)[0]) for text in distinct}
    accounts = (
        len(widths) == 1 and min(widths) >= (3 if twins else 4) and len(distinct) <= len(texts) / 3
    )
    if named or not twins:
        return named and (twins or accounts)
    # Sections are counted: 2.10 follows 2.9, and there is no 2.05.
    tens = (re.split("([.,])", text) for text in distinct if re.fullmatch(_PADDED, text))
    counted = {f"{whole}{mark}{int(part) - 1}" for whole, mark, part in tens} <= set(distinct)
    if counted and not matches(texts, r"\d+[.,]0\d+").any():
        return True
    # Where two exports were joined, one way of writing ends before the other starts.
    padded, short = (np.flatnonzero(matches(texts, form)) for form in (_PADDED, r"\d+[.,]\d"))
    return accounts and not (len(short) and (padded[-1] < short[0] or short[-1] < padded[0]))


def _are_dates(values: pa.Array, *, counts: bool) -> bool:
    values = values[:: max(len(values) // 2_000, 1)]
    values = values.filter(~matches(as_text(values), NO_DATE + "|-?infinity"))
    if not len(values):
        return False
    strays = np.isnat(by_both_orders(values, counts=counts)).all(axis=0)
    # Words among dates are slips; digits that are often no date are a code of a similar shape.
    digits = matches(as_text(values.filter(strays)), r".*\d.*").sum()
    return bool(strays.mean() < 0.5 and digits <= max(len(values) / 10, 1))


def _guess_digits(
    name: str, sample: Sample, values: pa.Array, numbers: np.ndarray, quantity: bool
) -> Guess:
    """Tell quantities from the dates, codes and ids that are written in digits."""
    if is_text(values) and matches(values, CLOCK).mean() > 0.5:
        return Guess("number", "a time, in seconds")
    if quantity or _named(name, _QUANTITY):
        return Guess("number")
    low, high = np.quantile(numbers, [0.02, 0.98], method="nearest")
    days = numbers[~np.isin(numbers, (0, 10101, 29991231, 99991231, 99999999))]
    first, last = np.quantile(days, [0.02, 0.98], method="nearest") if len(days) else (0, 0)
    spans = ((10_000, 60_000), (19e6, 21e6), (3e8, 3e9), (3e11, 3e12))
    dated = _named(name, _DATE) and any(start <= first and last < end for start, end in spans)
    dated |= _named(name, ".*ed|due") and 36_526 <= first < last < 50_000  # days since 2000
    if dated and _are_dates(values, counts=True):
        return Guess("date", "a date held as a number")
    coded = _named(name, _ID) or _named(name, _CODE)
    fractions = (numbers != np.round(numbers)).any()
    if low < 0 or np.isinf(numbers).any() or (fractions and not (coded or is_text(values))):
        return Guess("number")
    texts = as_text(values)
    twins = _twins(texts)
    if fractions or twins:
        if _are_dotted_codes(texts, coded, bool(twins)):
            return _guess_text(name, sample)._replace(note="a code with a point")
        note = f'{twins} are one number; if they are codes, set kind = "category"'
        return Guess("number", note if twins else "")

    distinct = sample.distinct_share(texts)
    if distinct >= _NEARLY_ALL and _named(name, _ID):
        return Guess("id", "an identifier")
    many = len(np.unique(numbers)) >= 10
    packed = not coded and many and any(19 * n < first < last < 21 * n for n in (1e6, 1e12))
    if packed and matches(texts.filter(parse_dates(texts, True).is_null()), NO_DATE).all():
        return Guess("date", "a date held as a number")
    span = (high - low) / 0.96 / sample.filled
    rising = (np.diff(numbers) > 0).mean() > 0.98 if len(numbers) >= _MIN_ROWS else False
    running = (rising and span < 1.75) or (len(numbers) >= _MIN_ROWS and span < 1.05)
    running = running and not pa.types.is_floating(values.type)
    if distinct >= 0.98 and (running or _named(name, _INDEX)):
        return Guess("id", RUNNING, running_number=True)

    widths = np.asarray(pc.utf8_length(texts))
    zeros = matches(texts, r"0\d+").mean()
    padded = zeros >= 0.02 or (zeros > 0 and widths.min() == widths.max())
    long = matches(texts, r"\d{16,}").mean() > 0.5 and not pa.types.is_floating(values.type)
    if not (coded or padded or long or _are_accounts(numbers)):
        return Guess("number")
    if distinct >= _NEARLY_ALL and len(numbers) >= _MIN_ROWS:
        return Guess("id", "a code that hardly ever repeats")
    return Guess("category", "a code written in digits", digits=True)


def _guess_text(name: str, sample: Sample) -> Guess:
    texts = as_text(sample.values)
    distinct = sample.distinct_share(pc.utf8_lower(texts))
    if distinct >= _NEARLY_ALL and _named(name, _ID):
        return Guess("id", "an identifier")
    if len(texts) < _MIN_ROWS:
        return Guess("category")
    words = 1 + pc.mean(pc.count_substring(texts, " ")).as_py()
    if (distinct >= _NEARLY_ALL and words >= 1.5) or (distinct > 0.5 and words >= 5):
        return Guess("text", "free text")
    if distinct >= _NEARLY_ALL:
        return Guess("id", "a code that hardly ever repeats")
    return Guess("category")
