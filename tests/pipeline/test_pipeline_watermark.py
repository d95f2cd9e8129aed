"""A numeric watermark takes every row once, whatever strays and leaps its sequence has."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micad.config import InputError
from micad.nights.watermark import WATERMARK, Increment
from micad.schemas.stages import NewRows, Watermark
from micad.store.files import FORMAT_VERSION


def run_nights(nights):
    """Return the ids that the nights took, and the last watermark. A night adds these numbers."""
    watermark, table, taken = Watermark(format_version=FORMAT_VERSION, column="seq"), [], []
    for numbers in nights:
        table += [(len(table) + k, number) for k, number in enumerate(numbers)]
        since = watermark.since
        rows = [row for row in table if since is None or row[1] >= since]
        increment = Increment(
            NewRows(query="", watermark=watermark, overlap=None, config=None), "id"
        )
        taken += [row[0] for row in increment.new_rows(["id", "seq"], rows)]
        with tempfile.TemporaryDirectory() as folder:
            increment.save_next_watermark(Path(folder))
            watermark = Watermark.model_validate_json(Path(folder, "work", WATERMARK).read_bytes())
    return taken, watermark


NIGHT = st.tuples(
    st.integers(0, 40),  # sound rows
    st.sampled_from([0, 0, 5_000, 10**6]),  # the sequence's leap before them
    st.lists(
        st.sampled_from([5_000, 60_000, 9_999_999]), max_size=2
    ),  # how far ahead each stray is
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(NIGHT, max_size=8))
def test_every_row_is_taken_once(plans):
    nights, last = [list(range(50))], 49
    for count, leap, strays in plans:
        numbers = list(range(last + leap + 1, last + leap + 1 + count))
        last = numbers[-1] if numbers else last
        nights.append(numbers + [last + ahead for ahead in strays])
    taken, _ = run_nights(nights)
    assert sorted(taken) == list(range(sum(map(len, nights))))


def test_the_watermark_follows_a_sequence_that_has_leapt():
    _, watermark = run_nights([range(100), range(10**6, 10**6 + 100)])
    assert watermark.since == 10**6 + 99 - 1000


def test_a_row_in_milliseconds_may_be_committed_minutes_late():
    noon = 1_750_000_000_000
    taken, _ = run_nights([range(noon, noon + 5000, 100), [noon - 600_000]])
    assert len(taken) == 51


def test_a_zero_date_is_a_blank_and_a_binary_watermark_is_refused_by_name():
    watermark = Watermark(format_version=FORMAT_VERSION, column="seq")
    increment = Increment(NewRows(query="", watermark=watermark, overlap=None, config=None), "id")
    assert len(list(increment.new_rows(["id", "seq"], [(1, "0000-00-00 00:00:00")]))) == 1
    with pytest.raises(InputError, match="'seq' is binary"):
        list(increment.new_rows(["id", "seq"], [(2, b"\x00\x07")]))
