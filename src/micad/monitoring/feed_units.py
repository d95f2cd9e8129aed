"""Finding the part of a batch that is the reference over again, times a factor."""

from typing import NamedTuple

import numpy as np

from micad.monitoring.feed_columns import largest_gap, share_up_to

_LEAST_VALUES = 20
_LEAST_SHARE = 0.2
_GROSS_SHARE = 0.12
_DRIFTS = np.arange(-10, 11) * 0.03  # in decades: up to twice or half the size
_FAR = np.log10(7)  # more than a season explains
_NEAR = np.log10(1.5)
_SHIFTS = np.array([step / 20 for step in range(-180, 181) if abs(step / 20) >= _FAR])


class Change(NamedTuple):
    """`share` of the values that are not 0 were multiplied by `factor`."""

    factor: float
    share: float


def find_rescaling(before: np.ndarray, now: np.ndarray) -> Change | None:
    """Fit the batch's sizes as a mixture of the reference's and a copy of them on another scale."""
    old, new = (np.sort(np.log10(np.abs(values[values != 0]))) for values in (before, now))
    if min(len(old), len(new)) < _LEAST_VALUES:
        return None
    if abs(np.sign(before[before != 0]).mean() - np.sign(now[now != 0]).mean()) > 1:
        return None  # a level that has crossed 0 is on no other scale
    # On both sides of each value, so that rounding cannot put equal ones apart.
    points = np.concatenate([v[np.linspace(0, len(v) - 1, 100).astype(int)] for v in (old, new)])
    points = np.concatenate([points - 1e-6, points + 1e-6])
    found_up_to = share_up_to(new, points)
    distance, noise = np.abs(found_up_to - share_up_to(old, points)).max(), _noise(old, new)
    if distance < max(0.12, 2 * noise):
        return None

    whole = float(np.median(new) - np.median(old))
    shifts = np.append(_SHIFTS, whole) if abs(whole) >= _FAR else _SHIFTS
    # Shaped (drifts, shifts, points): the part that kept its unit may have drifted a little.
    drifted = share_up_to(old, points - _DRIFTS[:, None, None])
    moves, gaps = share_up_to(old, points - shifts[:, None]) - drifted, found_up_to - drifted
    along, lengths = (moves * gaps).sum(axis=2), np.maximum((moves**2).sum(axis=2), 1e-12)
    shares = np.clip(along / lengths, 0, 1)
    # The squared misfit with the best share, and with one that gross errors could account for.
    free, few = (
        (gaps**2).sum(axis=2) - 2 * part * along + part**2 * lengths
        for part in (shares, np.minimum(shares, _GROSS_SHARE))
    )
    best = np.unravel_index(free.argmin(), free.shape)
    shift, share = float(shifts[best[1]]), float(shares[best])
    misfit = np.abs(gaps[best[0], 0] - share * moves[best]).max()
    fits = (
        misfit <= min(distance / 2, max(distance / 4, 1.5 * noise)) and few.min() > 3 * free[best]
    )
    # A night of large payments is within what the reference knows; another unit reaches beyond it.
    edge = np.quantile(old, 0.98 if shift > 0 else 0.02)
    found, foretold = (np.mean(np.sign(shift) * (v - edge) > 1e-6) for v in (new, old + shift))
    reaches = found >= max(0.6 * share * foretold, 0.02)
    if fits and reaches and _is_large(share, before, now):
        return Change(_rounded(shift), share)

    low, high = np.quantile(old, [0.005, 0.995])
    beyond = np.mean(new > high if whole > 0 else new < low)
    alike = largest_gap(old + 1e-6, new - whole) <= 0.1 + 2 * noise
    far, near = abs(whole) >= _FAR and beyond >= 0.7, abs(whole) >= _NEAR and beyond >= 0.85
    if (far or (near and alike)) and _is_large(1, before, now) and new[0] < new[-1]:
        return Change(_rounded(whole), 1.0)
    return None


def find_sign_flip(before: np.ndarray, now: np.ndarray) -> Change | None:
    """Look for values of the usual size with the sign that the reference seldom has."""
    sign = 1 if (before > 0).sum() >= (before < 0).sum() else -1
    usual, flipped = sign * before[sign * before > 0], -sign * now[sign * now < 0]
    if min(len(usual), len(flipped)) < _LEAST_VALUES:
        return None
    seldom = 1 - len(usual) / np.count_nonzero(before)
    if seldom > 0.3:
        return None
    share = min((len(flipped) / np.count_nonzero(now) - seldom) / (1 - 2 * seldom), 1)
    # Where refunds are a part of life, a night can hold many of them.
    if share < min(10 * seldom, 0.7) or not _is_large(share, before, now):
        return None
    alike = largest_gap(usual, flipped) <= 0.25 + 1.5 * _noise(usual, flipped)
    return Change(-1.0, float(share)) if alike or (share > 0.9 and seldom < 0.01) else None


def _is_large(share: float, before: np.ndarray, now: np.ndarray) -> bool:
    """Whether `share` is more than a tenth of gross errors could make it look."""
    count = np.count_nonzero(now)
    least = max(_LEAST_SHARE, 0.1 + 1.5 / np.sqrt(count))
    # In a column that is mostly 0, errors can outnumber the sound values without replacing any.
    remaining = (1 - share) * (count / len(now)) / np.mean(before != 0)
    return bool(share >= least and (share * count / len(now) >= least or remaining <= 0.75))


def _noise(first: np.ndarray, second: np.ndarray) -> float:
    """The scale of the distance between two samples of one distribution."""
    return float(np.sqrt(1 / len(first) + 1 / len(second)))


def _rounded(shift: float) -> float:
    """The factor for a shift in decades: a power of ten where one is close."""
    return 10.0 ** round(shift) if abs(shift - round(shift)) <= 0.16 else float(f"{10**shift:.2g}")
