"""The hypnogram as a picture, with the vitals under it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from numpy.typing import NDArray

from hypnod.reports import tables, wording
from hypnod.reports.limits import has_only_oxygen
from hypnod.reports.night import Night
from hypnod.reports.pictures import DIM, INK, WARN, PlotLayout, put_title, restyle
from hypnod.reports.report import Report
from hypnod.reports.stored import SIMULATED
from hypnod.sensors.kinds import KINDS
from hypnod.terms import EPOCH_S, GROUPS, Stage, observed_in

_LEVELS: Mapping[Stage, int] = {"W": 0, "R": 1, "N1": 2, "N2": 3, "N3": 4}
_COLOURS: Mapping[str, str] = {
    "W": "#b9861f",
    "R": "#a8447f",
    "N1": "#3d968b",
    "N2": "#3674b5",
    "N3": "#3d3a9c",
    "light": "#9fcfd0",
    "NREM": "#a9bfe6",
    "sleep": "#d3c2e6",
    "unsure": "#f3e6c9",
}
_GAP = "#e3e5e8"
_TICKS_MIN = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 4320, 10080)
# Each vital's name, colour, and the least span of its axis, so that a steady one looks steady.
_VITALS = {
    "heart_rate_bpm": ("Heart rate, /min", "#b0413e", 20),
    "breath_rate_per_min": ("Breathing rate, /min", "#2f7d73", 8),
    "spo2_percent": ("SpO2, %", "#3674b5", 8),
}
_EPISODES = {
    "breathing_pause": "Pauses",
    "hypopnoea": "Hypopnoeas",
    "desaturation": "Desaturations",
}
_BANDS = {"light": "N1 or N2", "NREM": "N1, N2 or N3", "sleep": "any sleep"}
_MOST_KEYS = 6
# These are the inches kept for the labels left of the panels, and for the title above each.
_LABELS_IN, _TITLE_IN = 1.3, 0.27
_LEVEL_NAMES = ("Awake", "REM", "N1", "N2", "N3")

_Panel = tuple[str, float, Callable[[Axes], None]]
"""Its title, its height in inches, and what draws it."""


def draw_night(report: Report, figure: Figure, layout: PlotLayout) -> None:
    night = report.night
    titles, heights, painters = zip(*_panels(report), strict=True)
    axes = _stack(figure, heights, layout)
    for panel, title, paint in zip(axes, titles, painters, strict=True):
        paint(panel)
        panel.set_title(title, loc="left", y=1, fontsize=9, color=INK, fontweight="bold", pad=3)
    outside = _frame(axes, report)
    _time_axis(axes[-1], night, layout.most_ticks)
    shown = slice(*(int(time_s // EPOCH_S) for time_s in axes[0].get_xlim()))
    seen = {*night.labels[shown], *(report.scorer.stages[shown] if report.scorer else ())}
    keys = [
        Patch(color=_COLOURS[label], label=_BANDS.get(label, label))
        for label, stages in GROUPS.items()
        if len(stages) > 1 and label in seen
    ]
    if None in seen and not has_only_oxygen(night):
        keys.append(Patch(color=_GAP, label="no stage"))
    if outside:
        keys.append(Patch(fc="none", ec="#b8bcc3", hatch="///", lw=0, label="not counted"))
    if keys:
        columns = int(layout.width / 1.25)
        figure.legend(handles=keys, loc="lower right", ncols=columns, frameon=False, fontsize=8)
    if layout.titled:
        simulated = [SIMULATED] * night.simulated
        put_title(figure, "   ".join([night.title[:80], *simulated]), wording.span(report))


def _stack(figure: Figure, heights: Sequence[float], layout: PlotLayout) -> list[Axes]:
    """Panels above each other. Margins are fixed, since fitting them takes as long as drawing."""
    legend_rows = math.ceil(_MOST_KEYS / int(layout.width / 1.25))
    top, bottom = _TITLE_IN + 0.45 * layout.titled, 0.5 + 0.2 * legend_rows
    height = top + sum(heights) + _TITLE_IN * (len(heights) - 1) + bottom
    figure.set_size_inches(layout.width, height)
    margins = {
        "left": _LABELS_IN / layout.width,
        "right": 1 - 0.2 / layout.width,
        "top": 1 - top / height,
        "bottom": bottom / height,
        "hspace": _TITLE_IN * len(heights) / sum(heights),
    }
    axes = figure.subplots(
        len(heights), sharex=True, height_ratios=heights, squeeze=False, gridspec_kw=margins
    )
    return list(axes[:, 0])


def _panels(report: Report) -> Iterator[_Panel]:
    night = report.night
    if not has_only_oxygen(night):
        title = tables.stager_name(night) if report.scorer else "Sleep stages"
        yield title, 1.5, partial(_hypnogram, night.labels)
    if scorer := report.scorer:
        yield tables.scorer_name(scorer.scoring.automatic), 1.5, partial(_hypnogram, scorer.stages)
    if not night.results:
        return
    results = [night.results.get(number) for number in range(len(night.stages))]
    for field, (title, colour, least_span) in _VITALS.items():
        means = [result and getattr(result.vitals, field) for result in results]
        lows = [r and r.oxygen and r.oxygen.lowest_percent for r in results if "spo2" in field]
        if any(means):
            yield title, 0.6, partial(_course, means, lows or means, colour, least_span)
    chances = [result and result.p_apnoea for result in results]
    if any(chance is not None for chance in chances):
        yield "Chance of disturbed breathing, %", 0.45, partial(_chances, chances)

    rows: dict[str, Sequence[object]] = {}
    for kind, name in _EPISODES.items():
        marked = {int(e.start_s // EPOCH_S) for e in night.events if e.kind == kind}
        rows[name] = [number in marked for number in range(len(results))]
    # A signal that the night never had is not shown as lacking.
    for view in dict.fromkeys(v for r in night.results.values() for v in observed_in(r.views)):
        title = KINDS[view].title if view in KINDS else view
        # "No breathing" would be taken to mean the sleeper, and not the sensor.
        rows[f"{title[0].upper()}{title[1:]} unused"] = [
            r and r.views.get(view) != "observed" for r in results
        ]
    rows["Stage in doubt"] = [
        result and epoch.basis == "eeg" and not result.reliable
        for result, epoch in zip(results, night.epochs, strict=True)
    ]
    rows["Checked"] = [epoch.checked_by for epoch in night.epochs]
    if rows := {name: marks for name, marks in rows.items() if any(marks)}:
        yield "", 0.17 * len(rows), partial(_marks, rows)


def _edges_s(epochs: int) -> NDArray[np.intp]:
    """The start and the end of each epoch in turn."""
    return np.arange(epochs + 1).repeat(2)[1:-1] * EPOCH_S


def _hypnogram(labels: Sequence[str | None], panel: Axes) -> None:
    """A label that leaves several stages open is a pale band over all of them."""
    levels = [
        _LEVELS[GROUPS[label][0]] if label and len(GROUPS[label]) == 1 else np.nan
        for label in labels
    ]
    panel.plot(_edges_s(len(labels)), np.repeat(levels, 2), color="#8d929b", lw=0.6, zorder=2.6)
    for label, stages in GROUPS.items():
        spanned = [_LEVELS[stage] for stage in stages]
        marks = [each == label for each in labels]
        order = 2.7 if len(stages) == 1 else 2.5
        _bars(panel, marks, min(spanned) - 0.18, max(spanned) + 0.18, _COLOURS[label], order)
    _bars(panel, [label is None for label in labels], -0.5, 4.5, _GAP, 2.4)
    panel.set_yticks(list(_LEVELS.values()), _LEVEL_NAMES)
    panel.set_ylim(4.5, -0.5)


def _course(
    means: Sequence[object], lows: Sequence[object], colour: str, least_span: int, panel: Axes
) -> None:
    """Each epoch's mean, shaded down to its lowest value."""
    edges_s = _edges_s(len(means))
    mean, low = (np.array(values, float).repeat(2) for values in (means, lows))
    panel.fill_between(edges_s, low, mean, color=colour, alpha=0.3, lw=0)
    panel.plot(edges_s, mean, color=colour, lw=0.8)
    bottom, top = np.nanmin([low, mean]), np.nanmax(mean)
    margin = max(least_span - (top - bottom), (top - bottom) / 5) / 2
    panel.set_ylim(bottom - margin, top + margin)
    panel.locator_params("y", nbins=3, integer=True)


def _chances(chances: Sequence[object], panel: Axes) -> None:
    percent = 100 * np.array(chances, float).repeat(2)
    panel.fill_between(_edges_s(len(chances)), percent, color="#c98a5e", lw=0)
    _bars(panel, [chance is None for chance in chances], 0, 100, _GAP, 2.4)
    panel.set_ylim(0, 100)
    panel.set_yticks([0, 100])


def _marks(rows: Mapping[str, Sequence[object]], panel: Axes) -> None:
    for level, (name, marks) in enumerate(rows.items()):
        colour = WARN if name in _EPISODES.values() else DIM
        _bars(panel, marks, level - 0.3, level + 0.3, colour, 2.5)
    panel.set_yticks(range(len(rows)), list(rows), fontsize=8, parse_math=False)
    panel.set_ylim(len(rows) - 0.5, -0.5)


def _bars(
    panel: Axes, marks: Sequence[object], start: float, end: float, colour: str, order: float
) -> None:
    changes = np.diff(np.fromiter(map(bool, marks), bool), prepend=False, append=False)
    spans_s = np.flatnonzero(changes).reshape(-1, 2) * EPOCH_S
    if not len(spans_s):
        return
    corners = np.stack(np.broadcast_arrays(spans_s.repeat(2, 1), [start, end, end, start]), -1)
    # A week has thousands of bars, which are drawn much faster as one path.
    path = Path.make_compound_path_from_polys(corners)
    # The edge keeps a single epoch visible in a long night.
    panel.add_artist(PathPatch(path, color=colour, lw=0.3, zorder=order))


def _frame(axes: list[Axes], report: Report) -> bool:
    """Show the period, with a hatched margin where the night extends beyond it.

    Returns whether it does.
    """
    from_s, to_s = report.period.epochs.start * EPOCH_S, report.period.epochs.stop * EPOCH_S
    margin_s = (to_s - from_s) / 20
    shown_s = max(from_s - margin_s, 0), min(to_s + margin_s, report.night.duration_s)
    sides_s = [(shown_s[0], from_s), (to_s, shown_s[1])]
    outside_s = [(left_s, right_s) for left_s, right_s in sides_s if left_s < right_s]
    for panel in axes:
        panel.set_xlim(shown_s)
        restyle(panel)
        for side_s in outside_s:
            panel.axvspan(*side_s, fc=(1, 1, 1, 0.55), ec="#cfd2d7", hatch="///", lw=0, zorder=3)
    return bool(outside_s)


def _time_axis(panel: Axes, night: Night, most_ticks: int) -> None:
    """Ticks are evenly spaced in true time, so a change of the clocks shows in their labels."""
    left_s, right_s = panel.get_xlim()
    step_s = 60 * next((m for m in _TICKS_MIN if (right_s - left_s) / 60 / m <= most_ticks), 10**5)
    left = night.clock(left_s)
    midnight = left and left.replace(hour=0, minute=0, second=0, microsecond=0)
    past_s = (left - midnight).total_seconds() if left and midnight else left_s
    ticks_s = np.arange(left_s + -past_s % min(step_s, 86_400), right_s + 1e-3, step_s).tolist()
    if left is None:
        unit, unit_s = ("Hours", 3600) if step_s >= 3600 else ("Minutes", 60)
        panel.set_xticks(ticks_s, [f"{tick_s / unit_s:g}" for tick_s in ticks_s])
        panel.set_xlabel(f"{unit} from the start", color=DIM, fontsize=9)
        return
    # The half second keeps a rounding error from showing the minute before.
    clocks = [night.clock(tick_s + 0.5) or left for tick_s in ticks_s]
    form = "%H:%M"
    if right_s - left_s > 86_400 and night.dated:
        form += "\n%d %b"
    elif len({clock.utcoffset() for clock in clocks}) > 1:
        form += "\n%Z"
    panel.set_xticks(ticks_s, [f"{clock:{form}}" for clock in clocks])
