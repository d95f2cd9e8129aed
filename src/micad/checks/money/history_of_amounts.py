"""What was paid before to a party and its peers: densities of the log amount, and repeats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from micad.core.encoding import cell_hashes, scramble
from micad.core.kernels import kernel
from micad.core.plain import stored

_BINS_A_DECADE = 20
_WIDTHS = np.array([0.05, 0.2, 0.6])  # of the kernels, in decades
_PRIOR = 1.0  # records' worth of the whole ledger in each group's density
_ROUNDNESS = 6  # trailing zeros of the amount in cents that are told apart
_FEWEST_PEERS = 5


@dataclass
class Payments:
    """`groups` is shaped (keys, records): the party, the others, the party with each, and all."""

    groups: np.ndarray
    cents: np.ndarray
    record: np.ndarray  # a hash of all these and the date

    @classmethod
    def of(cls, table: pd.DataFrame, keys: list[str], amount: str, date: str) -> "Payments":
        party, *peers = (cell_hashes(table[name]) for name in keys)
        groups = [
            party,
            *peers,
            *(scramble(party) ^ each for each in peers[:2]),
            party * np.uint64(0),
        ]
        cents = np.rint(table[amount].to_numpy() * 100).astype(np.int64)
        record = cell_hashes(table[date])
        for each in (*groups, cents.astype(np.uint64)):
            record = scramble(record) ^ each
        return cls(np.array(groups), cents, record)

    def take(self, places: np.ndarray) -> "Payments":
        return Payments(self.groups[:, places], self.cents[places], self.record[places])

    def with_cents(self, cents: np.ndarray) -> "Payments":
        return replace(self, cents=cents, record=self.record * np.uint64(0))


@stored
class Counts:
    """How often each of the sorted `keys` occurs."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> "Counts":
        distinct, counts = np.unique(keys, return_counts=True)
        return cls(distinct, counts.astype(np.int32))

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Return -1 for a key that never occurs."""
        return self._index.get_indexer(keys)

    @cached_property
    def _index(self) -> pd.Index:
        index = pd.Index(self.keys)
        index.get_indexer(self.keys[:1])  # fills its hash table, which threads must not do at once
        return index

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        places = self.places(keys)
        return np.where(places < 0, 0, self.counts[places])


@stored
class Histograms:
    """Each group's occupied bins of log amount, from `starts[group]` on, with their counts."""

    groups: Counts
    starts: np.ndarray
    bins: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, bins: np.ndarray) -> "Histograms":
        groups = Counts.of(keys)
        cells, counts = np.unique(groups.places(keys) << 16 | bins, return_counts=True)
        starts = (cells >> 16).searchsorted(np.arange(len(groups.keys) + 1))
        return cls(groups, starts, (cells & 0xFFFF).astype(np.int16), counts.astype(np.int32))

    def densities(self, keys: np.ndarray, at: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return the kernel sums at the bins `at`, shaped (points, widths, records).

        `own` copies of each record, which lie at the first point, are left out.
        """
        steps = np.arange(16 * _BINS_A_DECADE)[:, None] / _BINS_A_DECADE / _WIDTHS
        kernels = (1 + steps**2 / 4) ** -2.5 * 0.375 / _WIDTHS  # Student's t on 4 degrees
        cells, pairs = pd.factorize((self.groups.places(keys) + 1) << 16 | at[0])
        shifts = at[:, 0] - at[0, 0] if at.shape[1] else np.zeros(len(at), int)
        sums, own_bins = np.zeros((len(at), len(_WIDTHS), len(pairs))), pairs & 0xFFFF
        histograms = self.starts, self.bins, self.counts
        _kernel_sums((pairs >> 16) - 1, own_bins, shifts, *histograms, kernels, sums)
        return np.maximum(sums[:, :, cells] - kernels[np.abs(shifts)][:, :, None] * own, 0)


@stored
class AmountHistory:
    """A record of the history itself is left out of it, so it is judged alike in any batch."""

    records: Counts
    histograms: list[Histograms]
    repeats: list[Counts]  # of (party, amount), and of the amount alone
    roundness: list[Counts]  # of (party, trailing zeros), and of those alone

    @classmethod
    def fit(cls, payments: Payments) -> "AmountHistory":
        cents, ends = payments.cents, payments.groups[[0, -1]]
        return cls(
            Counts.of(payments.record),
            [Histograms.of(keys, _bins(cents)) for keys in payments.groups],
            [Counts.of(_pair(keys, cents)) for keys in ends],
            [Counts.of(_pair(keys, _zeros(cents))) for keys in ends],
        )

    def features(self, payments: Payments, factors: Sequence[int]) -> list[list[np.ndarray]]:
        """Return what speaks for each amount being `factor` times the true one, as log ratios.

        Each factor has a list of features, with a value for each record.
        """
        cents, own = payments.cents, self.records[payments.record]
        shifts = np.rint(np.log10([1, *factors]) * _BINS_A_DECADE).astype(int)
        at = _bins(cents) - shifts[:, None]
        pairs = list(zip(self.histograms, payments.groups, strict=True))
        sums = [each.densities(keys, at, own) for each, keys in pairs]
        sizes = [each.groups[keys] - own for each, keys in pairs]
        overall = (sums[-1] + 1e-3) / (sizes[-1] + 1)
        logs = [np.log(each + _PRIOR * overall) for each in sums[:-1]] + [np.log(overall)]
        return [
            [ratio for each in logs for ratio in each[point] - each[0]] + digits
            for point, digits in enumerate(self._digits(payments, factors, own, sizes), 1)
        ]

    def usual(self, payments: Payments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the first key with enough history (-1 for all), its other payments, and their
        median, 5% and 95% quantiles and maximum."""
        own, count = self.records[payments.record], len(payments.cents)
        keys = [*range(min(len(self.histograms) // 2 + 1, len(self.histograms) - 1)), -1]
        source, sizes, ends = np.zeros(count, int), np.zeros(count, int), np.zeros((4, count))
        for k, at in enumerate(_bins(payments.cents)):
            for key in keys:
                histograms = self.histograms[key]
                (group,) = histograms.groups.places(payments.groups[key, k : k + 1])
                span = slice(*histograms.starts[group : group + 2]) if group >= 0 else slice(0)
                bins = histograms.bins[span]
                running = (histograms.counts[span] - own[k] * (bins == at)).cumsum()
                if len(bins) and running[-1] >= (_FEWEST_PEERS if key else 2):
                    break
            places = running.searchsorted(np.array([0.5, 0.05, 0.95, 1]) * running[-1])
            source[k], sizes[k] = key, running[-1]
            ends[:, k] = 10 ** ((bins[places] + [0.5, 0, 1, 1]) / _BINS_A_DECADE - 4)
        return source, sizes, ends

    def _digits(
        self, payments: Payments, factors: Sequence[int], own: np.ndarray, sizes: list[np.ndarray]
    ) -> Iterator[list[np.ndarray]]:
        """A true amount often recurs. A slipped point leaves zeros behind a true amount."""
        party, whole = keys = payments.groups[[0, -1]]

        def seen(cents: np.ndarray, less: np.ndarray | int) -> tuple[list[np.ndarray], np.ndarray]:
            """How often these amounts occur, and the log share of those that are as round."""
            pairs, zeros = zip(self.repeats, keys, strict=True), _zeros(cents)
            counts = [repeats[_pair(key, cents)] - less for repeats, key in pairs]
            overall = (self.roundness[1][_pair(whole, zeros)] - less + 1) / (sizes[-1] + _ROUNDNESS)
            share = (self.roundness[0][_pair(party, zeros)] - less + 3 * overall) / (sizes[0] + 3)
            return [*((each > 0) * 1.0 for each in counts), *np.log1p(counts)], np.log(share)

        repeats, roundness = seen(cents := payments.cents, own)
        for factor in factors:
            exact = 1.0 * ((cents % factor == 0) & (factor % 10 == 0))
            sources, usual = seen(np.where(exact, cents // factor, -1), 0)
            slipped, rough = exact * (usual - roundness), roundness * (factor % 10 > 0)
            yield [*repeats, *sources, exact, slipped, rough, np.ones(len(cents))]


def _bins(cents: np.ndarray) -> np.ndarray:
    """Bin 0 begins at a hundredth of a cent, so that an amount over any factor has one."""
    return ((np.log10(cents) + 2) * _BINS_A_DECADE + 1e-9).astype(np.int64)


def _zeros(cents: np.ndarray) -> np.ndarray:
    return sum(
        (cents % 10**power == 0 for power in range(1, _ROUNDNESS)), np.zeros(len(cents), int)
    )


def _pair(keys: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return scramble(numbers.astype(np.uint64)) ^ keys


@kernel
def _kernel_sums(
    groups: np.ndarray,
    at: np.ndarray,
    shifts: np.ndarray,
    starts: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
    kernels: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(groups)):
        if groups[i] >= 0:
            for cell in range(starts[groups[i]], starts[groups[i] + 1]):
                for point in range(len(shifts)):
                    apart = min(abs(at[i] + shifts[point] - bins[cell]), len(kernels) - 1)
                    for width in range(kernels.shape[1]):
                        out[point, width, i] += counts[cell] * kernels[apart, width]
