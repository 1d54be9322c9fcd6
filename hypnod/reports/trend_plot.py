"""Sleep, its timing and disturbed breathing, night by night."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hypnod.reports import figures
from hypnod.reports.pictures import DIM, INK, PlotLayout, put_title, restyle
from hypnod.reports.trend import Trend, TrendNight, night_of

_SLEEP, _IN_BED, _BREATHING = "#8fb4dc", "#e3e5e8", "#e0b08c"
_BAR_DAYS = 0.8

_Slot = tuple[float, float]
"""A bar's middle and width, in days."""


def draw_trend(trend: Trend, figure: Figure, layout: PlotLayout) -> None:
    height = 5.9 + 0.5 * layout.titled
    figure.set_size_inches(layout.width, height)
    # The margins are fixed, in inches, since fitting them takes as long as drawing.
    figure.subplots_adjust(
        left=0.55 / layout.width,
        right=1 - 0.45 / layout.width,
        bottom=0.5 / height,
        top=5.65 / height,
    )
    sleep, timing, breathing = axes = figure.subplots(3, sharex=True, height_ratios=(1, 1.4, 1))
    slots = _slots(trend.nights)
    for slot, night in zip(slots, trend.nights, strict=True):
        _amount(sleep, slot, night.figures["total_sleep_min"], 1 / 60, _SLEEP)
        _timing(timing, slot, night)
        _amount(breathing, slot, night.disturbed, 1, _BREATHING)
    titles = "Total sleep, h", "In bed (grey), first to last sleep", "Disturbed breathing, min/h"
    for panel, title in zip(axes, titles, strict=True):
        restyle(panel)
        panel.set_title(title, loc="left", fontsize=9, color=INK, fontweight="bold", pad=3)
    sleep.set_ylim(0, max(sleep.get_ylim()[1], 1))
    breathing.set_ylim(0, max(breathing.get_ylim()[1], 10))
    timing.set_ylim(timing.dataLim.y1 + 0.3, timing.dataLim.y0 - 0.3)
    timing.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 3, 6]))
    timing.yaxis.set_major_formatter(
        lambda h, _: "{:02}:{:02}".format(*divmod(round(h * 60) % 1440, 60))
    )
    first = trend.nights[0].evening
    days = (trend.nights[-1].evening - first).days
    ticks = range(0, days + 1, days // (layout.most_ticks - 2) + 1)
    breathing.set_xticks(ticks, [night_of(first + timedelta(day)) for day in ticks])
    breathing.set_xlim(-0.7, days + 0.7)
    breathing.set_xlabel("Lines are 90% ranges; ? is unknown", color=DIM, fontsize=9)
    if layout.titled:
        simulated = [
            note.partition(" (")[0] for note in trend.notes if note.startswith("SIMULATED")
        ]
        put_title(figure, "   ".join([trend.title, *simulated]), trend.span)


def _slots(nights: Sequence[TrendNight]) -> list[_Slot]:
    """A day without a night stays empty, and the nights of one day share its width."""
    days = [(night.evening - nights[0].evening).days for night in nights]
    sharing = Counter(days)
    widths = [_BAR_DAYS / sharing[day] for day in days]
    return [
        (day - _BAR_DAYS / 2 + width * (place - days.index(day) + 0.5), width * 0.95)
        for place, (day, width) in enumerate(zip(days, widths, strict=True))
    ]


def _amount(panel: Axes, slot: _Slot, figure: figures.Figure, scale: float, colour: str) -> None:
    if figure.value is None:
        panel.text(slot[0], 0, "?", ha="center", va="bottom", color=DIM)
    else:
        panel.bar(slot[0], figure.value * scale, slot[1], color=colour)
        _range(panel, slot, figure, lambda value: value * scale)


def _timing(panel: Axes, slot: _Slot, night: TrendNight) -> None:
    def hour(minutes: float) -> float:
        midnight = datetime.combine(night.evening, time())
        return (night.in_bed(minutes).replace(tzinfo=None) - midnight) / timedelta(hours=1)

    def bar(start_min: float, end_min: float, colour: str) -> None:
        panel.bar(slot[0], hour(end_min) - hour(start_min), slot[1], hour(start_min), color=colour)

    length_min = night.figures["time_in_bed_min"].value or 0
    bar(0, length_min, _IN_BED)
    onset, end = night.figures["sleep_latency_min"], night.figures["sleep_end_min"]
    if onset.value is not None and end.value is not None:
        bar(onset.value, end.value, _SLEEP)
    elif onset.why_unknown or end.why_unknown:
        panel.text(slot[0], hour(length_min / 2), "?", ha="center", va="center", color=DIM)
    for figure in (onset, end):
        _range(panel, slot, figure, hour)


def _range(panel: Axes, slot: _Slot, figure: figures.Figure, y: Callable[[float], float]) -> None:
    if figure.range:
        panel.plot([slot[0]] * 2, list(map(y, figure.range)), color=INK, lw=0.9, marker="_", ms=3)
