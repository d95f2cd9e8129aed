"""Records that repeat another under a different id."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from micad import Detector, synthetic
from micad.checks.across.repeats import find_repeats
from micad.core.encoding import record_hashes


def repeats(table: pd.DataFrame) -> list[list[int]] | None:
    """Return the position of each repeat and of its original; None if they are chance."""
    hashes = record_hashes(table.drop(columns="claim_id"))
    pairs = find_repeats(hashes, record_hashes(table[["claim_id"]]))
    return None if pairs is None else pairs.to_numpy().tolist()


def test_only_a_copy_under_another_id_is_a_repeat() -> None:
    table, _ = synthetic.claims(500)
    copies = table.iloc[[9, 4, 9, 30]].assign(claim_id=["X1", "X2", "X3", table["claim_id"][30]])
    copies["region"] = copies["region"].str.upper() + " "
    assert repeats(table) == repeats(table[:0]) == []
    assert repeats(pd.concat([table, copies])) == [[500, 9], [501, 4], [502, 9]]


def test_a_table_loaded_twice_is_listed_whole() -> None:
    table, _ = synthetic.claims(200)
    twice = pd.concat([table, table.assign(claim_id=table["claim_id"] + "b")])
    assert repeats(twice) == [[200 + place, place] for place in range(200)]


@pytest.mark.parametrize(
    ("copies", "flagged", "level"), [(3, 3, "likely"), (50, 50, "unusual"), (400, 0, "unusual")]
)
def test_repeats_are_found_however_many_and_a_flood_flags_no_record(
    copies: int, flagged: int, level: str
) -> None:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(50, 5, (1000, 3)).round(2), columns=["a", "b", "c"])
    table = pd.concat([table, table[:copies]], ignore_index=True)
    table["claim_id"] = [f"C{row:05}" for row in table.index]
    result = Detector(id="claim_id").fit_score(table)
    found = result.findings.query("check == 'duplicate'")
    assert found["level"].tolist() == [level] * copies
    assert result.rows["flagged"][1000:].sum() == flagged


@pytest.mark.parametrize("possible", [1, 12, 2000, 10_000])
def test_repeats_by_chance_are_not_listed(possible: int) -> None:
    values = np.random.default_rng(0).integers(possible, size=3000)
    assert repeats(pd.DataFrame({"claim_id": range(3000), "value": values})) is None


def test_hashes_tell_values_apart_but_not_their_form() -> None:
    table = pd.DataFrame({"a": [1, 2, 0.0, -0.0, np.nan, 0], "b": [2, 1, np.nan, np.nan, 0, 0]})
    hashes = record_hashes(table)
    assert pd.factorize(hashes)[0].tolist() == [0, 1, 2, 2, 3, 4]
    assert record_hashes(table.iloc[2:4, ::-1].astype({"b": "str"})).tolist() == [hashes[2]] * 2
    for ids in (["007", "7"], [2**60, 2**60 + 1]):
        assert len(set(record_hashes(pd.DataFrame({"id": ids})))) == 2


def test_hashes_are_the_same_in_another_process() -> None:
    code = (
        "from micad.synthetic import claims; from micad.core.encoding import record_hashes;"
        "print(record_hashes(claims(5)[0]).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == str(record_hashes(synthetic.claims(5)[0]).tolist())


def test_hashes_keep_the_bits_that_stored_review_sheets_hold() -> None:
    table = pd.DataFrame(
        {
            "amount": [12.5, None],
            "id": [2**60, 7],
            "paid": pd.to_datetime(["2025-03-04", None]),
            "vendor": ["Acme ", None],
        }
    )
    assert record_hashes(table).tolist() == [3356483243951378816, 3576903437775019115]


def test_without_an_id_only_a_repeat_with_much_money_is_a_case() -> None:
    random = np.random.default_rng(0)
    amounts = np.sort(np.exp(random.normal(7, 1, 1000)).round(2))
    table = pd.DataFrame({"purpose": random.choice(list("abcdef"), 1000), "amount": amounts})
    findings = Detector().fit_score(pd.concat([table, table.iloc[[500, 950]]])).findings
    found = findings.query("check == 'duplicate'")
    assert found[["row", "level", "at_stake"]].to_numpy().tolist() == [
        [1001, "likely", amounts[950]]
    ]
    assert found["message"].item() == "The record equals row 950 in every column"
