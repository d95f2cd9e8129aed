"""Writing a number or a date as the other cells of its column are written."""

import re
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.reading.values import convert_cells
from micad.schemas.columns import Column
from micad.schemas.findings import as_text

Form = Callable[..., str]  # from a value to its text

_EXAMPLES = 200  # cells, on which the forms are tried
_MODELS = 10  # of those, from which forms are taken
_NUMBER = re.compile(r"([^\d-]*)(\d(?:.*\d)?)(\D*)")  # what stands before it, its digits, and after
# What a run of digits or letters in a date may be.
_DATE_PARTS = (
    *("{0.year}", "{0:%y}", "{0:%m}", "{0.month}", "{0:%d}", "{0.day}", "{0:%b}", "{0:%B}"),
    *("{0:%Y%m%d}", "{0:%H}", "{0.hour}", "{0:%I}", "{0:%M}", "{0:%S}", "{0:%p}", "{0:%a}"),
)
_MOST_FORMS = 200  # of one date, in which several parts may be equal


def written_like(
    texts: pd.Series, cells: pd.Series, values: pd.Series, column: Column
) -> pd.Series:
    """Return plain numbers or ISO dates in the form that writes most of a column's cells.

    A text that would read as another value in that form only gets the column's decimal mark.

    Args:
        cells, values: The column as text, and as it was read.
    """
    plain = texts.str.replace(".", column.decimal or ".") if column.kind == "number" else texts
    is_known = (values.notna() & cells.notna().to_numpy()).to_numpy()
    places = np.flatnonzero(is_known)
    places = places[:: max(len(places) // _EXAMPLES, 1)]
    examples = list(zip(cells.iloc[places].astype(str), values.iloc[places], strict=True))
    forms = [form for example in examples[:_MODELS] for form in _forms_of(*example, column)]
    if not forms:
        return plain
    form = max(forms, key=lambda form: sum(form(value) == text for text, value in examples))

    wanted = _read(texts, column.replace(decimal=".", placeholders=()))
    imitated = wanted.map(form, na_action="ignore").astype("str")
    reads_back = _read(imitated, column.replace(placeholders=())) == wanted
    return plain.mask(reads_back.to_numpy(), imitated.to_numpy())


def _read(texts: pd.Series, column: Column) -> pd.Series:
    values, _ = convert_cells(pa.array(texts.to_numpy(object, na_value=None), pa.string()), column)
    return values.to_pandas()


def _forms_of(text: str, value: float | pd.Timestamp, column: Column) -> Iterator[Form]:
    """Yield the forms that may have written a value as this text."""
    if isinstance(value, pd.Timestamp):
        yield from _date_forms(text, value)
    elif number := _NUMBER.fullmatch(text):
        before, digits, after = number.groups()
        mark = column.decimal or "."
        whole, _, decimals = digits.partition(mark)
        own_separators = re.findall(r"\D", whole)[:1]
        for separator in own_separators or ["", "." if mark == "," else ","]:
            yield _number_form(before, after, separator, mark, len(decimals))


def _number_form(before: str, after: str, separator: str, mark: str, decimals: int) -> Form:
    """Return the form with these affixes and marks, and at least so many decimals."""

    def form(value: float) -> str:
        own_decimals = len(str(as_text(float(value))).partition(".")[2])
        digits = f"{abs(value):,.{max(decimals, own_decimals)}f}"
        digits = digits.translate({ord(","): separator, ord("."): mark})
        return f"{'-' if value < 0 else ''}{before}{digits}{after}"

    return form


def _date_forms(text: str, moment: pd.Timestamp) -> Iterator[Form]:
    """Yield a form for each way in which the runs of digits and letters may be a date's parts."""
    choices = []
    for run in re.findall(r"\d+|[^\W\d]+|\W+", text):
        parts = [part for part in _DATE_PARTS if part.format(moment).lower() == run.lower()]
        choices.append(parts or [run.replace("{", "{{").replace("}", "}}")])
    for _, parts_of_form in zip(range(_MOST_FORMS), product(*choices), strict=False):
        template = "".join(parts_of_form)
        yield (lambda day, t=template: t.format(day).upper()) if text.isupper() else template.format
