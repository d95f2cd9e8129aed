"""One table, saved in many ways, gives the same records."""

import csv
import gzip
import io

import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y", "%Y%m%dT%H%M%S"]
MONEY = [("{}", "-{}"), ("€{}", "-€{}"), ("{} €", "-{} €"), ("${}", "(${})"), ("{}", "{}-")]
TITLES = [[], [["Claims report"], []], [["Exported:", "2026-02-11"], ["By:", "finance"], []]]


@settings(
    max_examples=16,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    cents=st.lists(st.integers(-(10**9), 10**9), min_size=40, max_size=40),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    marks=st.sampled_from(
        [("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ","), ("'", ".")]
    ),
    money=st.sampled_from(MONEY),
    dates=st.sampled_from(DATES),
    titles=st.sampled_from(TITLES),
    extras=st.sets(st.sampled_from(["sep", "trailing", "gap", "totals", "gzip", "padding"])),
)
def test_every_dialect_gives_the_same_records(
    read, claims, cents, separator, encoding, line_end, quoting, marks, money, dates, titles, extras
):
    table = claims.assign(bill=[cent / 100 for cent in cents])

    def amount(value):
        digits = f"{abs(value):,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
        return money[value < 0].format(digits)

    rows = [list(table.columns)] + [
        [claim, town, amount(bill), f"{days:.0f}", paid.strftime(dates)]
        for claim, town, bill, days, paid in table.itertuples(index=False)
    ]
    if "totals" in extras:
        rows.append(["Total", "", amount(sum(cents) / 100), "", ""])
    if "padding" in extras:
        rows = [[f" {cell} " for cell in row] for row in rows]
    if "trailing" in extras:
        rows = [[*row, ""] for row in rows]
    if "gap" in extras:
        rows[5:5] = [[], [""] * len(rows[0])]
    text = io.StringIO()
    text.write(f"sep={separator}{line_end}" * ("sep" in extras))
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows(
        titles + rows
    )
    content = text.getvalue().encode(encoding)

    result = read(gzip.compress(content) if "gzip" in extras else content)

    pd.testing.assert_frame_equal(result.records.drop(columns="__row__"), table, check_exact=True)
    assert result.summary.causes == ({"a totals row": 1} if "totals" in extras else {})
