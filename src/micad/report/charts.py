"""The geometry of the charts, in the units of their SVG. `parts.html` draws them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from micad.report.words import counted, figure, percent
from micad.schemas.summary import Histogram, Labelled, TrendPoint

# The edges of the plot, in a picture 480 wide. In SVG, y grows downwards.
LEFT = 58
RIGHT = 462
TOP = 28
BOTTOM = 170

# These sizes are chosen by eye.
_BAR_GAP = 2
_LOWEST_BAR = 2  # so that a batch with no flags still shows
_DOT_WIDTH = 6
_MARKED_DOT_WIDTH = 10
_WIDEST_DOT = 14
_LAST_LABEL_X = RIGHT - 22  # a date that is centred further right would be cut off
_DATE_LABEL_SHARE = 0.24  # of the plot's width, that one date needs
_FEWEST_TREND_BARS = 10  # that there is room for, so that a few are not drawn huge
_FEWEST_STACKED_BARS = 8
_LOG_FOOT = 0.4  # powers of ten below 1 at which the log scale starts, so that a count of 1 shows
_TICK_STEPS = 4  # about so many between an axis's ends
_MOST_LOG_TICKS = 5
_WIDE_RANGE = 20  # times a party's median amount, beyond which its chart is logarithmic

Tone = Literal["", "marked", "mended", "point", "less"]  # a CSS class: plain, orange, blue and grey


class Label(NamedTuple):
    """A text at a position along an axis."""

    position: float
    text: str


class Layer(NamedTuple):
    """One series of a stacked chart, with a size for each period."""

    name: str
    tone: Tone
    sizes: list[float]


@dataclass
class Shape:
    """A bar with its top left corner at (x, y), or a dot with its centre there.

    Attributes:
        title: What the pointer shows.
    """

    x: float
    y: float
    width: float
    tone: Tone
    title: str


@dataclass
class Chart:
    """All that is drawn of one chart.

    Attributes:
        line: The (x, y) of each point of a curve.
        mark: An upright line.
    """

    x_title: str
    y_title: str
    x_ticks: list[Label]
    y_ticks: list[Label]
    bars: list[Shape] = field(default_factory=list)
    dots: list[Shape] = field(default_factory=list)
    line: list[tuple[float, float]] = field(default_factory=list)
    mark: Label | None = None


def score_chart(histogram: Histogram) -> Chart:
    """Return the histogram of scores. It has a log scale, or the flagged records would not show."""
    counts, below = histogram.counts, histogram.below
    highest_power = max(math.ceil(math.log10(max(counts))), 1)
    edges = [figure(histogram.start + k * histogram.width) for k in range(len(counts))]
    spans = [f"{low} to {high}" for low, high in pairwise(edges)] + [f"over {edges[-1]}"]
    step = 1 / len(counts)

    def y_of(count: int) -> float:
        return _y((math.log10(count) + _LOG_FOOT) / (highest_power + _LOG_FOOT))

    bars = []
    for k, count in enumerate(counts):
        if count:
            tone: Tone = "marked" if k >= below else ""
            title = f"{count:,} scoring {spans[k]}"
            bars.append(Shape(_x(k * step), y_of(count), _bar_width(step), tone, title))
    return Chart(
        "Score (the last bar holds all higher ones)",
        "Records",
        [Label(_x(k * step), edges[k]) for k in range(0, len(counts), below)],
        [Label(y_of(10**power), _short(10**power)) for power in range(highest_power + 1)],
        bars=bars,
        mark=Label(_x(below * step) - _BAR_GAP / 2, "flagged from here"),
    )


def trend_chart(batches: Sequence[TrendPoint]) -> Chart:
    """Return a bar for the flagged share of each batch, marked where the feed had an incident."""
    shares = [batch.flagged / (batch.scored or 1) for batch in batches]
    ticks = _round_ticks(0, max(*shares, 0.01))
    step = 1 / max(len(batches), _FEWEST_TREND_BARS)
    bars = []
    for k, (batch, share) in enumerate(zip(batches, shares, strict=True)):
        top = min(_y(share / ticks[-1]), BOTTOM - _LOWEST_BAR)
        tone: Tone = "marked" if batch.incidents else ""
        title = f"{batch.day}: {batch.flagged:,} of {counted(batch.scored, 'record')}"
        bars.append(Shape(_x(k * step), top, _bar_width(step), tone, title))
    labelled = [0, len(batches) - 1] if len(batches) > 2 else [0]
    return Chart(
        "Batches, with this one last",
        "Flagged",
        [Label(_x((k + 0.5) * step), batches[k].day[len("2026-") :]) for k in labelled],
        [Label(_y(tick / ticks[-1]), percent(tick)) for tick in ticks],
        bars=bars,
    )


def precision_chart(labelled: Labelled) -> Chart:
    """Return the curve of precision against recall."""
    curve = labelled.curves["precision_recall"]
    ticks = (0, 0.25, 0.5, 0.75, 1)
    return Chart(
        "Recall: the share of anomalies found",
        "Precision",
        [Label(_x(tick), percent(tick)) for tick in ticks],
        [Label(_y(tick), percent(tick)) for tick in ticks],
        line=[(_x(x), _y(y)) for x, y in zip(curve["recall"], curve["precision"], strict=True)],
    )


def utility_chart(labelled: Labelled) -> Chart:
    """Return the curve of utility against the number of records checked, with its peak marked."""
    curve = labelled.curves["utility"]
    checked, utility = curve["checked"], curve["utility"]
    x_ticks = _round_ticks(0, max(checked[-1], _TICK_STEPS))
    y_ticks = _round_ticks(min(utility), max(utility))
    best = checked[utility.index(max(utility))]

    def x_of(records: float) -> float:
        return _x(records / x_ticks[-1])

    def y_of(value: float) -> float:
        return _y((value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]))

    return Chart(
        "Records checked, from the top",
        "Utility",
        [Label(x_of(tick), _short(tick)) for tick in x_ticks],
        [Label(y_of(tick), _short(tick)) for tick in y_ticks],
        line=[(x_of(x), y_of(y)) for x, y in zip(checked, utility, strict=True)],
        mark=Label(x_of(best), f"best at {best:,.0f}"),
    )


def stacked_chart(title: str, periods: Sequence[str], layers: Sequence[Layer]) -> Chart:
    """Return a stacked bar for each period. The first layer lies at the bottom."""
    tops = [list(accumulate(layer.sizes[k] for layer in layers)) for k in range(len(periods))]
    ticks = _round_ticks(0, max(_TICK_STEPS, *(of_period[-1] for of_period in tops)))
    step = 1 / max(len(periods), _FEWEST_STACKED_BARS)
    bars = []
    for k, period in enumerate(periods):
        # Every bar reaches down to the axis, so the tallest is drawn first.
        for layer, top in reversed(list(zip(layers, tops[k], strict=True))):
            if size := layer.sizes[k]:
                x, y = _x(k * step), _y(top / ticks[-1])
                hint = f"{period}: {size:,.0f} {layer.name}"
                bars.append(Shape(x, y, _bar_width(step), layer.tone, hint))
    labelled = range(len(periods) - 1, -1, -math.ceil(_DATE_LABEL_SHARE / step))
    return Chart(
        "",
        title,
        [Label(min(_x((k + 0.5) * step), _LAST_LABEL_X), periods[k]) for k in labelled],
        [Label(_y(tick / ticks[-1]), _short(tick)) for tick in ticks],
        bars=bars,
    )


def history_chart(
    title: str, others: Sequence[tuple[str, float]], marked: tuple[str, float] | None = None
) -> Chart:
    """Return a party's payments, each a day and a sum, as dots. Equal ones are one larger dot."""
    times = Counter(others)
    payments = [
        (date.fromisoformat(day).toordinal(), amount)
        for day, amount in filter(None, (*times, marked))
    ]
    days, amounts = zip(*payments, strict=True)
    first_day = min(days) - 1
    day_count = max(days) + 1 - first_day
    ticks, unit = _amount_axis(amounts)
    low = min(0, *amounts)
    high = next((tick for tick in ticks if tick >= max(amounts) and tick > low), ticks[-1])

    def x_of(day: int) -> float:
        return _x((day - first_day) / day_count)

    def y_of(amount: float) -> float:
        bottom, height, top = (math.asinh(value / unit) for value in (low, amount, high))
        return _y((height - bottom) / (top - bottom))

    dots = [
        Shape(
            x_of(day), y_of(amount), _DOT_WIDTH, "point", f"{date.fromordinal(day)}: {amount:,.2f}"
        )
        for day, amount in payments
    ]
    for dot, count in zip(dots, times.values(), strict=False):
        if count > 1:
            dot.width = round(min(_DOT_WIDTH * math.sqrt(count), _WIDEST_DOT), 1)
            dot.title += f", {count:,} times"
    if marked:
        dots[-1].width, dots[-1].tone = _MARKED_DOT_WIDTH, "marked"
    labelled = sorted({first_day + round(day_count * share) for share in (0.1, 0.5, 0.9)})
    return Chart(
        "",
        title,
        [Label(min(x_of(day), _LAST_LABEL_X), str(date.fromordinal(day))) for day in labelled],
        [Label(y_of(tick), _short(tick)) for tick in ticks if low <= tick <= high],
        dots=dots,
    )


def _amount_axis(amounts: Sequence[float]) -> tuple[list[float], float]:
    """Return the ticks of an axis for these amounts, and its unit.

    An amount is drawn at asinh(amount / unit): linear below the unit, and logarithmic above it.
    """
    sizes = sorted(map(abs, amounts))
    median, largest = sizes[(len(sizes) - 1) // 2], sizes[-1]
    if not largest > _WIDE_RANGE * median > 0:
        far_above_all = largest * 1e3 or 1
        return _round_ticks(min(0, *amounts), max(0, *amounts)), far_above_all
    lowest, highest = math.floor(math.log10(median)), math.ceil(math.log10(largest))
    stride = math.ceil((highest - lowest + 1) / _MOST_LOG_TICKS)
    powers = [10.0**exponent for exponent in range(highest, lowest - 1, -stride)]
    # With this unit, 0 lies nearly as far from the smallest power as that does from the next.
    return sorted([0, *powers, *(-power for power in powers)]), powers[-1] / 3


def _round_ticks(low: float, high: float) -> list[float]:
    """Return a few evenly spaced round numbers that enclose the range."""
    span = high - low or 1
    power = 10 ** math.floor(math.log10(span / _TICK_STEPS))
    least_step = span / (_TICK_STEPS + 0.01)  # with a margin for rounding error
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least_step)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [k * step for k in range(first, last + 1)]


def _short(value: float) -> str:
    """Return a tick's number as text, with `M` for millions."""
    return f"{value / 1e6:g}M" if abs(value) >= 1e6 else f"{value:,g}"


def _x(share: float) -> float:
    """Return the x that lies this share of the way across the plot."""
    return round(LEFT + share * (RIGHT - LEFT), 1)


def _y(share: float) -> float:
    """Return the y that lies this share of the way up the plot."""
    return round(BOTTOM - share * (BOTTOM - TOP), 1)


def _bar_width(share: float) -> float:
    """Return the width of a bar that has this share of the plot, less the gap to the next."""
    return round(share * (RIGHT - LEFT) - _BAR_GAP, 1)
