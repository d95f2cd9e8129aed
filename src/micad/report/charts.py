"""The geometry of the page's charts, in the units of their SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import accumulate, pairwise
from typing import Any

from micad.report.words import counted, figure, percent
from micad.schemas.summary import Histogram, Labelled, Night

LEFT, RIGHT, TOP, BOTTOM = 58, 462, 28, 170
_WIDE = 20  # times a party's usual amount


@dataclass
class Bar:
    x: float
    y: float
    width: float
    tone: str  # its class: `marked` is hot, and `less` grey
    title: str


@dataclass
class Chart:
    """Ticks and the `mark`, an upright line, are each a position and its label."""

    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    bars: list[Bar] = field(default_factory=list)
    dots: list[Bar] = field(default_factory=list)
    line: list[tuple[float, float]] = field(default_factory=list)
    mark: tuple[float, str] | None = None


def score_chart(histogram: Histogram) -> Chart:
    """Counts are on a log scale, or the flagged records would not show beside the others."""
    counts, below = histogram.counts, histogram.below
    powers = max(math.ceil(math.log10(max(counts))), 1)
    edges = [figure(histogram.start + k * histogram.width) for k in range(len(counts))]
    spans = [f"{low} to {high}" for low, high in pairwise(edges)]
    spans.append(f"over {edges[-1]}")

    def height(count: int) -> float:
        return _y((math.log10(count) + 0.4) / (powers + 0.4))

    step = 1 / len(counts)
    return Chart(
        "Score (the last bar holds all higher ones)",
        "Records",
        [(_x(k * step), edges[k]) for k in range(0, len(counts), below)],
        [(height(10**k), _short(10**k)) for k in range(powers + 1)],
        bars=[
            Bar(
                _x(k * step), height(n), _wide(step), _tone(k >= below), f"{n:,} scoring {spans[k]}"
            )
            for k, n in enumerate(counts)
            if n
        ],
        mark=(_x(below * step) - 1, "flagged from here"),
    )


def trend_chart(nights: Sequence[Night]) -> Chart:
    shares = [night.flagged / night.scored for night in nights]
    ticks, step = _ticks(0, max(*shares, 0.01)), 1 / max(len(nights), 10)
    ends = [0, len(nights) - 1] if len(nights) > 2 else [0]
    return Chart(
        "Batches, with this one last",
        "Flagged",
        [(_x((k + 0.5) * step), nights[k].day[5:]) for k in ends],
        [(_y(tick / ticks[-1]), percent(tick)) for tick in ticks],
        bars=[
            Bar(
                _x(k * step),
                min(_y(share / ticks[-1]), BOTTOM - 2),
                _wide(step),
                _tone(night.incidents > 0),
                f"{night.day}: {night.flagged:,} of {counted(night.scored, 'record')}",
            )
            for k, (night, share) in enumerate(zip(nights, shares, strict=True))
        ],
    )


def precision_chart(labelled: Labelled) -> Chart:
    curve, ticks = labelled.curves["precision_recall"], (0, 0.25, 0.5, 0.75, 1)
    return Chart(
        "Recall: the share of anomalies found",
        "Precision",
        [(_x(tick), percent(tick)) for tick in ticks],
        [(_y(tick), percent(tick)) for tick in ticks],
        line=[(_x(x), _y(y)) for x, y in zip(curve["recall"], curve["precision"], strict=True)],
    )


def utility_chart(labelled: Labelled) -> Chart:
    checked, utility = (labelled.curves["utility"][name] for name in ("checked", "utility"))
    across, up = _ticks(0, max(checked[-1], 4)), _ticks(min(utility), max(utility))
    best = checked[utility.index(max(utility))]

    def height(value: float) -> float:
        return _y((value - up[0]) / (up[-1] - up[0]))

    return Chart(
        "Records checked, from the top",
        "Utility",
        [(_x(tick / across[-1]), _short(tick)) for tick in across],
        [(height(tick), _short(tick)) for tick in up],
        line=[(_x(x / across[-1]), height(y)) for x, y in zip(checked, utility, strict=True)],
        mark=(_x(best / across[-1]), f"best at {best:,.0f}"),
    )


def stacked_chart(title: str, periods: Sequence[str], layers: dict[str, list[float]]) -> Chart:
    """Bars by period. Each layer is named `tone: words`, and the first lies at the bottom."""
    totals = [list(accumulate(values)) for values in zip(*layers.values(), strict=True)]
    ticks, step = _ticks(0, max(4, *(each[-1] for each in totals))), 1 / max(len(periods), 8)
    named = range(len(periods) - 1, -1, -math.ceil(0.24 / step))
    bars = [
        Bar(_x(k * step), _y(top / ticks[-1]), _wide(step), tone, f"{period}: {size:,.0f} {said}")
        for k, period in enumerate(periods)
        for (name, sizes), top in reversed(list(zip(layers.items(), totals[k], strict=True)))
        for tone, said in [name.split(": ")]
        if (size := sizes[k])
    ]
    across = [(min(_x((k + 0.5) * step), RIGHT - 22), periods[k]) for k in named]
    return Chart("", title, across, [(_y(t / ticks[-1]), _short(t)) for t in ticks], bars)


def history_chart(title: str, others: Sequence[Any], own: tuple[str, float]) -> Chart:
    """A party's amounts by day, with one of them marked."""
    points = [(date.fromisoformat(day).toordinal(), amount) for day, amount in (*others, own)]
    days, amounts = zip(*points, strict=True)
    first, span = min(days) - 1, max(days) - min(days) + 2
    ticks, sizes = _ticks(min(0, *amounts), max(0, *amounts)), sorted(map(abs, amounts))
    unit = sizes[-1] * 1e3 or 1  # asinh(amount / unit) is linear below it, and logarithmic above
    if sizes[-1] > _WIDE * (usual := sizes[(len(sizes) - 1) // 2]) > 0:
        least, most = math.floor(math.log10(usual)), math.ceil(math.log10(sizes[-1]))
        powers = [10.0**k for k in range(most, least - 1, -math.ceil((most - least + 1) / 5))]
        ticks, unit = sorted([0, *powers, *(-each for each in powers)]), powers[-1] / 3
    low = min(0, *amounts)
    high = next((tick for tick in ticks if tick >= max(amounts) and tick > low), ticks[-1])

    def height(amount: float) -> float:
        bottom, own, top = (math.asinh(each / unit) for each in (low, amount, high))
        return _y((own - bottom) / (top - bottom))

    def dot(day: int, amount: float, width: float, tone: str) -> Bar:
        x, y = _x((day - first) / span), height(amount)
        return Bar(x, y, width, tone, f"{date.fromordinal(day)}: {amount:,.2f}")

    named = sorted({first + round(span * share) for share in (0.1, 0.5, 0.9)})
    return Chart(
        "",
        title,
        [(min(_x((day - first) / span), RIGHT - 22), str(date.fromordinal(day))) for day in named],
        [(height(tick), _short(tick)) for tick in ticks if low <= tick <= high],
        dots=[*(dot(*each, 6, "point") for each in points[:-1]), dot(*points[-1], 10, "marked")],
    )


def _tone(marked: bool) -> str:
    return "marked" if marked else ""


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that enclose the range."""
    span = high - low or 1
    unit = 10 ** math.floor(math.log10(span / 4))
    step = next(unit * each for each in (1, 2, 5, 10) if unit * each >= span / 4.01)
    first = math.floor(low / step)
    return [k * step for k in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _short(value: float) -> str:
    return f"{value / 1e6:g}M" if abs(value) >= 1e6 else f"{value:,g}"


def _x(share: float) -> float:
    return round(LEFT + share * (RIGHT - LEFT), 1)


def _y(share: float) -> float:
    return round(BOTTOM - share * (BOTTOM - TOP), 1)


def _wide(share: float) -> float:
    return round(share * (RIGHT - LEFT) - 2, 1)
