"""Findings that want no person: trifles, and what the user's exceptions cover."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from micad.config.checks import ExceptionSettings
from micad.schemas.columns import is_in_scope
from micad.schemas.findings import BROKEN_FORMULA, Level, main_variables
from micad.wording.notes import too_little_at_stake

# A broken rule or a word among the amounts is a case however little money it moves.
_WEIGHED_BY_MONEY = ("value", "amount", "duplicate", "history", "split", "item", "total", "related")


def held_back(
    findings: pd.DataFrame,
    money_columns: Sequence[str],
    materiality: float,
    exceptions: Sequence[tuple[ExceptionSettings, np.ndarray]],
) -> pd.Series:
    """Return why each finding is held back; None for those that are not.

    Args:
        money_columns: Those that give the size of a record's money.
        materiality: The least money at stake that is worth a case.
        exceptions: Those in force, each with True for the findings whose record meets its
            condition. Where several cover a finding, the first gives the reason.
    """
    reasons = pd.Series([None] * len(findings), findings.index, dtype=object)
    is_weighed = findings["check"].isin(_WEIGHED_BY_MONEY)
    is_on_money = findings["variable"].isin([*money_columns, None])
    is_on_money = is_weighed & (is_on_money | (findings["pattern"] == BROKEN_FORMULA))
    is_trifling = is_on_money & (findings["at_stake"].abs() < materiality)
    reasons[is_trifling] = too_little_at_stake(materiality)
    for exception, meets_condition in reversed(exceptions):
        reasons[meets_condition & _in_scope(exception, findings)] = exception.why
    return reasons


def lower_formats_on_trifles(
    findings: pd.DataFrame, amounts: np.ndarray, materiality: float
) -> pd.Series:
    """Return the findings' levels, with `unusual` for a malformed text on a trifling record.

    Args:
        amounts: The money of each finding's record. A blank is none.
    """
    is_trifling = np.nan_to_num(np.abs(amounts)) < materiality
    return findings["level"].mask(
        is_trifling & (findings["check"] == "format"), Level.UNUSUAL.value
    )


def _in_scope(exception: ExceptionSettings, findings: pd.DataFrame) -> np.ndarray:
    """Return True for each finding of the checks and the variable that an exception names."""
    checks = [exception.check] if isinstance(exception.check, str) else exception.check
    faults = list(zip(findings["check"], main_variables(findings).fillna(""), strict=True))
    covered = {fault for fault in set(faults) if is_in_scope(*fault, checks, exception.variable)}
    return np.array([fault in covered for fault in faults], bool)
