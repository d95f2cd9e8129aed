"""What was paid before to a party and its peers: densities of the log amount, and repeats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from micad.core.encoding import cell_hashes, scramble
from micad.core.kernels import kernel
from micad.core.plain import stored
from micad.data.money import Amounts

_BINS_A_DECADE = 20  # so that a bin is as wide as the narrowest kernel
_DECADES = 16  # from a hundredth of a cent to the largest amount
_LARGEST_CENTS = 1e16  # which keeps an inflated amount within the bins
_BIN_BITS = 16  # of a cell's key, below its group's place
_BIN_MASK = 2**_BIN_BITS - 1
_SPARE_BITS = np.uint64(11)  # so that a group's hash fits a float, in a column with blanks
_PARTY, _LEDGER = 0, -1  # the places of these two among the groupings of payments

# These were chosen on the tuning tables.
_KERNEL_WIDTHS = np.array([0.05, 0.2, 0.6])  # in decades
_DENSITY_PRIOR = 1.0  # records' worth of the whole ledger in each group's density
_ROUNDNESS_PRIOR = 3  # and in a party's share of round amounts
_LEAST_DENSITY = 1e-3  # in records, which keeps the log finite far from all payments
_ROUNDNESS_LEVELS = 6  # numbers of trailing zeros of the amount in cents that are told apart
_CROSSED_KEYS = 2  # the first peer keys, which also group the party's own payments
_FEWEST_OF_PARTY, _FEWEST_PEERS = 2, 5  # other payments, from which a finding quotes their range


@dataclass
class Payments:
    """Some records of a ledger.

    Attributes:
        groups: The hash of each record's group, shaped (groupings, records). The groupings are by
            the party, by each peer key, by the party with the first peer keys, and all in one.
        cents: The amounts in their own currencies, which are positive.
        scale: What brings each to the scale of the base currency.
        record: A hash of all these and the date, by which a record of the history is known.
    """

    groups: np.ndarray
    cents: np.ndarray
    scale: np.ndarray
    record: np.ndarray

    @classmethod
    def of(
        cls, table: pd.DataFrame, keys: list[str], amounts: Amounts, date: str | None
    ) -> "Payments":
        """Return the payments of a table. `keys` are its party's column and then the peer keys."""
        party, *peers = (cell_hashes(table[name]) for name in keys)
        cents = np.rint(amounts.signed * 100).astype(np.int64)
        record = cell_hashes(table[date]) if date else np.zeros_like(party)
        # A blank party is unknown, so each such record is a party of its own.
        party = np.where(party == 0, scramble(scramble(record) ^ cents.astype(np.uint64)), party)
        crossed = [scramble(party) ^ peer for peer in peers[:_CROSSED_KEYS]]
        groups = [party, *peers, *crossed, np.zeros_like(party)]
        for part in (*groups, cents.astype(np.uint64)):
            record = scramble(record) ^ part
        return cls(np.array(groups) >> _SPARE_BITS, cents, amounts.scale, record)

    @property
    def worth(self) -> np.ndarray:
        """The amounts in cents on the scale of the base currency, of which a cent is the least."""
        return np.clip(self.cents * self.scale, 1, _LARGEST_CENTS)

    def take(self, places: np.ndarray) -> "Payments":
        """Return the payments at these places."""
        return Payments(
            self.groups[:, places], self.cents[places], self.scale[places], self.record[places]
        )

    def with_cents(self, cents: np.ndarray) -> "Payments":
        """Return the payments with other amounts, and so as records that no history has."""
        return replace(self, cents=cents, record=np.zeros_like(self.record))


class UsualAmounts(NamedTuple):
    """The other payments with which one is best compared.

    Attributes:
        key: The place of the key that they share with it; None if they are the whole ledger.
        payments: How many they are.
        low, high: Their 5% and 95% quantiles. They are the outer edges of bins.
    """

    key: int | None
    payments: int
    median: float
    low: float
    high: float


@stored
class KeyCounts:
    """How often each of the sorted `keys` occurs."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> "KeyCounts":
        """Count these keys."""
        distinct, counts = np.unique(keys, return_counts=True)
        return cls(distinct, counts.astype(np.int32))

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Return the place of each key, or -1 for one that never occurs."""
        return self._index.get_indexer(keys)

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        """Return how often each key occurs."""
        places = self.places(keys)
        return np.where(places < 0, 0, self.counts[places])

    @cached_property
    def _index(self) -> pd.Index:
        """The keys, ready for look-up."""
        index = pd.Index(self.keys)
        index.get_indexer(self.keys[:1])  # fills its hash table, which threads must not do at once
        return index


@stored
class Histograms:
    """A histogram of the log amount for each group of one grouping, with only its occupied bins.

    Attributes:
        groups: The groups, and their sizes.
        starts: Where each group's entries begin in the two arrays below, and where the last ends.
        bins, counts: Each occupied bin, and its number of payments.
    """

    groups: KeyCounts
    starts: np.ndarray
    bins: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, bins: np.ndarray) -> "Histograms":
        """Count payments, given each one's group and bin."""
        groups = KeyCounts.of(keys)
        cells, counts = np.unique(groups.places(keys) << _BIN_BITS | bins, return_counts=True)
        starts = (cells >> _BIN_BITS).searchsorted(np.arange(len(groups.keys) + 1))
        return cls(groups, starts, (cells & _BIN_MASK).astype(np.int16), counts.astype(np.int32))

    def of_group(self, key: np.uint64) -> tuple[np.ndarray, np.ndarray]:
        """Return one group's occupied bins and their counts, which are empty if it is unknown."""
        (group,) = self.groups.places(np.array([key]))
        entries = slice(self.starts[group], self.starts[group + 1]) if group >= 0 else slice(0)
        return self.bins[entries], self.counts[entries]

    def densities(
        self, keys: np.ndarray, bins: np.ndarray, shifts: np.ndarray, copies: np.ndarray
    ) -> np.ndarray:
        """Return kernel sums over each record's group, shaped (shifts, widths, records).

        Args:
            keys, bins: Each record's group and bin.
            shifts: How many bins from the record's own each sum is taken.
            copies: How often each record is in the histograms itself. Those are left out.
        """
        distances = np.arange(_DECADES * _BINS_A_DECADE)[:, None] / _BINS_A_DECADE / _KERNEL_WIDTHS
        # Student's t on 4 degrees of freedom, shaped (bins apart, widths).
        kernels = (1 + distances**2 / 4) ** -2.5 * 0.375 / _KERNEL_WIDTHS
        # Records of one group and bin share their sums.
        cell_of_record, cells = pd.factorize((self.groups.places(keys) + 1) << _BIN_BITS | bins)
        groups, cell_bins = (cells >> _BIN_BITS) - 1, cells & _BIN_MASK
        sums = np.zeros((len(shifts), len(_KERNEL_WIDTHS), len(cells)))
        _kernel_sums(groups, cell_bins, shifts, self.starts, self.bins, self.counts, kernels, sums)
        itself = kernels[np.abs(shifts)][:, :, None] * copies
        return np.maximum(sums[:, :, cell_of_record] - itself, 0)


@stored
class DigitCounts:
    """How often each exact amount, and each number of trailing zeros, occurs in each group."""

    amounts: KeyCounts
    zeros: KeyCounts

    @classmethod
    def of(cls, keys: np.ndarray, cents: np.ndarray) -> "DigitCounts":
        """Count payments, given each one's group and amount."""
        return cls(KeyCounts.of(_joint(keys, cents)), KeyCounts.of(_joint(keys, _zeros(cents))))


@stored
class AmountHistory:
    """The payments with which others are compared.

    A record of the history itself is left out of it, so it is judged alike in any batch.

    Attributes:
        records: How often each record occurs.
        histograms: For each grouping of `Payments.groups`.
        party_digits, ledger_digits: For each party, and for the whole ledger.
    """

    records: KeyCounts
    histograms: list[Histograms]
    party_digits: DigitCounts
    ledger_digits: DigitCounts

    @classmethod
    def fit(cls, payments: Payments) -> "AmountHistory":
        """Count these payments."""
        bins = _bins(payments.worth)
        return cls(
            KeyCounts.of(payments.record),
            [Histograms.of(keys, bins) for keys in payments.groups],
            DigitCounts.of(payments.groups[_PARTY], payments.cents),
            DigitCounts.of(payments.groups[_LEDGER], payments.cents),
        )

    def features(self, payments: Payments, factors: Sequence[int]) -> list[list[np.ndarray]]:
        """Return what speaks for each amount being a factor times the true one.

        Each of the `factors` has a list of features, with a value for each record.
        """
        copies = self.records[payments.record]
        sizes = {
            place: self.histograms[place].groups[payments.groups[place]] - copies
            for place in (_PARTY, _LEDGER)
        }
        of_densities = self._density_features(payments, factors, copies, sizes[_LEDGER])
        of_digits = self._digit_features(payments, factors, copies, sizes)
        return [first + second for first, second in zip(of_densities, of_digits, strict=True)]

    def usual(self, payments: Payments, keys: int) -> list[UsualAmounts]:
        """Return, for each payment, the others under the first of its `keys` that has enough."""
        copies, bins = self.records[payments.record], _bins(payments.worth)
        return [
            self._usual_for(groups, keys, its_bin, its_copies)
            for groups, its_bin, its_copies in zip(payments.groups.T, bins, copies, strict=True)
        ]

    def shares_alike(self, payments: Payments, keys: int) -> np.ndarray:
        """Return the share of each payment's party's others that are in its rarest category.

        It is 1 where the party has no others, or the ledger no categories.

        Args:
            keys: How many of the groupings are by the party or by one category alone.
        """
        copies = self.records[payments.record]
        others = [
            histograms.groups[groups] - copies
            for histograms, groups in zip(self.histograms, payments.groups, strict=True)
        ]
        alike = np.min([others[_PARTY], *others[keys:_LEDGER]], axis=0)
        return np.where(others[_PARTY] > 0, alike / np.maximum(others[_PARTY], 1), 1.0)

    def _usual_for(self, groups: np.ndarray, keys: int, its_bin: int, copies: int) -> UsualAmounts:
        """Return the usual amounts for one payment, which has these `groups`."""
        for place in [*range(keys), _LEDGER]:
            bins, counts = self.histograms[place].of_group(groups[place])
            running = (counts - copies * (bins == its_bin)).cumsum()
            fewest = _FEWEST_OF_PARTY if place == _PARTY else _FEWEST_PEERS
            if len(bins) and running[-1] >= fewest:
                break
        quantile_bins = bins[running.searchsorted(np.array([0.5, 0.05, 0.95]) * running[-1])]
        median, low, high = _amounts_at(quantile_bins + np.array([0.5, 0, 1]))
        key = None if place == _LEDGER else place
        return UsualAmounts(key, int(running[-1]), median, low, high)

    def _density_features(
        self, payments: Payments, factors: Sequence[int], copies: np.ndarray, others: np.ndarray
    ) -> list[list[np.ndarray]]:
        """Return, for each factor, log(density at amount / factor) - log(density at the amount).

        There is a feature for each grouping and kernel width. `others` counts the ledger's other
        records, and `copies` each record's own.
        """
        bins = _bins(payments.worth)
        shifts = -np.rint(np.log10([1, *factors]) * _BINS_A_DECADE).astype(int)
        *group_sums, ledger_sums = (
            histograms.densities(keys, bins, shifts, copies)
            for histograms, keys in zip(self.histograms, payments.groups, strict=True)
        )
        overall = (ledger_sums + _LEAST_DENSITY) / (others + 1)
        log_densities = [np.log(sums + _DENSITY_PRIOR * overall) for sums in group_sums]
        log_densities.append(np.log(overall))

        features: list[list[np.ndarray]] = [[] for _ in factors]
        for at_amount, *at_sources in log_densities:
            for of_factor, at_source in zip(features, at_sources, strict=True):
                of_factor.extend(at_source - at_amount)
        return features

    def _digit_features(
        self,
        payments: Payments,
        factors: Sequence[int],
        copies: np.ndarray,
        sizes: dict[int, np.ndarray],
    ) -> list[list[np.ndarray]]:
        """Return, for each factor, the features of the amounts' exact digits, and a constant.

        A true amount often recurs. A slipped point leaves zeros behind a true amount, its source.
        """
        cents = payments.cents
        repeats = self._repeats(payments, cents, copies)
        roundness = self._roundness(payments, cents, copies, sizes)
        features = []
        for factor in factors:
            is_slipped_point = factor % 10 == 0
            has_source = (cents % factor == 0) & is_slipped_point
            sources = np.where(has_source, cents // factor, -1)
            source_roundness = self._roundness(payments, sources, 0, sizes)
            features.append(
                [
                    *repeats,
                    *self._repeats(payments, sources, 0),
                    has_source.astype(float),
                    np.where(has_source, source_roundness - roundness, 0.0),
                    np.zeros(len(cents)) if is_slipped_point else roundness,
                    np.ones(len(cents)),
                ]
            )
        return features

    def _repeats(
        self, payments: Payments, cents: np.ndarray, copies: np.ndarray | int
    ) -> list[np.ndarray]:
        """Return whether, and log(1 + how often), each party and the ledger have these `cents`."""
        of_party = self.party_digits.amounts[_joint(payments.groups[_PARTY], cents)] - copies
        of_ledger = self.ledger_digits.amounts[_joint(payments.groups[_LEDGER], cents)] - copies
        return [
            (of_party > 0).astype(float),
            (of_ledger > 0).astype(float),
            np.log1p(of_party),
            np.log1p(of_ledger),
        ]

    def _roundness(
        self,
        payments: Payments,
        cents: np.ndarray,
        copies: np.ndarray | int,
        sizes: dict[int, np.ndarray],
    ) -> np.ndarray:
        """Return the log share of each party's other payments with as many zeros as `cents`."""
        zeros = _zeros(cents)
        of_party = self.party_digits.zeros[_joint(payments.groups[_PARTY], zeros)] - copies
        of_ledger = self.ledger_digits.zeros[_joint(payments.groups[_LEDGER], zeros)] - copies
        overall = (of_ledger + 1) / (sizes[_LEDGER] + _ROUNDNESS_LEVELS)
        return np.log((of_party + _ROUNDNESS_PRIOR * overall) / (sizes[_PARTY] + _ROUNDNESS_PRIOR))


def _bins(cents: np.ndarray) -> np.ndarray:
    """Return each amount's bin. Bin 0 begins at a hundredth of a cent, to leave room for shifts."""
    return ((np.log10(cents) + 2) * _BINS_A_DECADE + 1e-9).astype(np.int64)


def _amounts_at(bins: np.ndarray) -> np.ndarray:
    """Return the amounts, in whole units of money, at these positions on the scale of bins."""
    return 10 ** (bins / _BINS_A_DECADE - 4)


def _zeros(cents: np.ndarray) -> np.ndarray:
    """Return the number of trailing zeros of each amount, up to the most that are told apart."""
    zeros = np.zeros(len(cents), int)
    for power in range(1, _ROUNDNESS_LEVELS):
        zeros += cents % 10**power == 0
    return zeros


def _joint(keys: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return one hash for each pair of a group's key and an integer."""
    return scramble(numbers.astype(np.uint64)) ^ keys


@kernel
def _kernel_sums(
    groups: np.ndarray,
    cell_bins: np.ndarray,
    shifts: np.ndarray,
    starts: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
    kernels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out`, shaped (shifts, widths, cells), the kernel sums over each cell's group.

    A cell is one of `groups` (-1 if unknown) and one of `cell_bins`. `starts`, `bins` and `counts`
    are those of `Histograms`, and `kernels` is shaped (bins apart, widths).
    """
    for cell in range(len(groups)):
        group = groups[cell]
        if group < 0:
            continue
        for entry in range(starts[group], starts[group + 1]):
            for point in range(len(shifts)):
                apart = min(abs(cell_bins[cell] + shifts[point] - bins[entry]), len(kernels) - 1)
                for width in range(kernels.shape[1]):
                    out[point, width, cell] += counts[entry] * kernels[apart, width]
