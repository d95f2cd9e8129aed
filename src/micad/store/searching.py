"""What a reviewer may mean by the text that they search for, or filter by."""

import re
from collections.abc import Sequence

from micad.schemas.columns import Column, match_key

_MONEY = re.compile(r"[^\w\s.-]*(-?\d[\d.]*?)(?:\.0+)?[^\w\s.]*")  # such as £1200.00
_MAY_BE_A_DATE = re.compile(r"\d+[-/.]\w+[-/.]\d+")


def searchable(text: str) -> str:
    """Return the form in which text is searched: no letter case, and `1010` for 1,010."""
    return re.sub(r",(?<=\d,)(?=\d{3})", "", match_key(text))


def search_terms(text: str, columns: Sequence[Column]) -> list[list[str]]:
    """Return, for each word of a search, the forms of which a record must hold one.

    A sum is also tried without its currency and empty cents, and a number or a date as the
    `columns` write theirs.
    """
    terms = []
    for word in match_key(text).split():
        forms = [searchable(word)]
        if money := _MONEY.fullmatch(forms[0]):
            forms.append(money[1].rstrip("0") if "." in money[1] else money[1])
        for column in columns:
            is_date = column.kind == "date" and _MAY_BE_A_DATE.fullmatch(word)
            if is_date or (column.decimal == "," and word[0].isdigit()):
                forms += _readings(word, column)
        forms = list(dict.fromkeys(forms))
        terms.append([form for form in forms if not any(f in form for f in forms if f != form)])
    return terms


def cell_condition(text: str, column: Column | None) -> tuple[str, list[float | str]]:
    """Return the condition on `cells` that a value is the typed one, and its values."""
    text = text.strip()
    values: list[float | str] = [text, ""] if match_key(text) in ("blank", "(blank)") else [text]
    if text and column and column.kind == "date" and (days := _readings(text, column)):
        bounds: list[float | str] = [bound for day in days for bound in (day, f"{day} ~")]
        return f"({' or '.join('value between ? and ?' for _ in days)})", bounds  # with all times
    if text and column and column.kind == "number":
        money = _MONEY.fullmatch(searchable(text))
        plain = column.replace(decimal=".")
        values += map(
            float, _readings(text, column) + _readings(money[1] if money else text, plain)
        )
    return f"value in ({', '.join('?' for _ in values)})", values


def _readings(text: str, column: Column) -> list[str]:
    """Return the number or date that the text would be in this column, as plain text, if any.

    A column that does not show whether the day comes first may give two dates.
    """
    import pyarrow as pa  # `micad explain` comes this way, and starts faster without these

    from micad.reading.values import convert_cells
    from micad.schemas.findings import as_text

    readings = []
    is_open = column.kind == "date" and column.day_first is None
    for day_first in (True, False) if is_open else (column.day_first,):
        values, _ = convert_cells(pa.array([text]), column.replace(day_first=day_first))
        readings.append(as_text(values.to_pandas()[0]))
    return list(dict.fromkeys(filter(None, readings)))
