"""One bed's nights side by side."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from statistics import median
from typing import Any, Final

from hypnod.reports import tables
from hypnod.reports.breathing import DISTURBED
from hypnod.reports.figures import Figure, Figures, minutes_text, unknown
from hypnod.reports.night import Night, safe_stem
from hypnod.reports.report import Report, report_on
from hypnod.reports.stays import evening_of, listed
from hypnod.reports.stored import last_stays, of_stay
from hypnod.store.nights import open_store
from hypnod.terms import EPOCH_S

_NOT_MEASURED: Final = unknown("Not measured")
_SHOWN: Final = ("total_sleep_min", "sleep_latency_min", "sleep_end_min", DISTURBED)


@dataclass(frozen=True, slots=True)
class TrendNight:
    """What is kept of one night's report. A year of their results would fill the memory."""

    timing: Night
    """The night without its epochs, for its clock."""
    from_s: float
    figures: Figures
    remarks: tuple[str, ...]
    json: dict[str, Any]

    @classmethod
    def of(cls, report: Report) -> "TrendNight":
        night = report.night
        shown = [report.figures[key] for key in _SHOWN if key in report.figures]
        whys = [figure.why_unknown for figure in shown if figure.why_unknown]
        if (breathing := report.figures.get(DISTURBED)) and breathing.remark:
            whys.append(f"disturbed breathing is estimated {breathing.remark}")
        remarks = dict.fromkeys([*night.notes, *report.period.notes, *report.limits, *whys])
        timing = Night(night.name, (), night.start, bed=night.bed, zone=night.zone)
        from_s = report.period.epochs.start * EPOCH_S
        return cls(timing, from_s, report.figures, tuple(remarks), report.as_json())

    def in_bed(self, minutes: float = 0) -> datetime:
        """The local time at `minutes` into the period."""
        clock = self.timing.clock(self.from_s + minutes * 60)
        assert clock
        return clock

    @property
    def evening(self) -> date:
        return evening_of(self.in_bed())

    @property
    def disturbed(self) -> Figure:
        return self.figures.get(DISTURBED, _NOT_MEASURED)


@dataclass(frozen=True, slots=True)
class Trend:
    bed: str
    nights: tuple[TrendNight, ...]
    """In order of time."""
    notes: tuple[str, ...]

    @property
    def _dates(self) -> tuple[date, date]:
        """The first evening and the last morning."""
        return self.nights[0].evening, self.nights[-1].evening + timedelta(days=1)

    @property
    def file_stem(self) -> str:
        return safe_stem("{}_{}_to_{}".format(self.bed, *self._dates))

    @property
    def title(self) -> str:
        return f"{self.bed}, {len(self.nights)} night{'s' * (len(self.nights) > 1)}"

    @property
    def span(self) -> str:
        return "From {:%a %Y-%m-%d} to {:%a %Y-%m-%d}".format(*self._dates)

    def opening(self) -> list[str]:
        totals = [night.figures["total_sleep_min"].value for night in self.nights]
        sentences = ["The signals do not show how long any of these nights' sleep was."]
        if known := [total for total in totals if total is not None]:
            usual, least, most = map(minutes_text, (median(known), min(known), max(known)))
            spread = f", and the nights ranged from {least} to {most}" * (least != most)
            sentences = [f"A typical night had about {usual} of sleep{spread}."]
            if len(known) < len(totals):
                sentences.append(f"It is unknown for {len(totals) - len(known)} of the nights.")
        return [*sentences, "These are estimates, with their 90% ranges in brackets."]

    def table(self) -> tables.Table:
        columns = ["In bed", "Total sleep, min", "Sleep began", "Sleep ended"]
        rows = [
            [
                night_of(night.evening),
                f"{night.in_bed():%a %H:%M}",
                _amount(night.figures["total_sleep_min"]),
                _moment(night, "sleep_latency_min"),
                _moment(night, "sleep_end_min"),
                _amount(night.disturbed),
            ]
            for night in self.nights
        ]
        return tables.Table("Night", [*columns, "Disturbed breathing, min/h"], rows)

    def as_text(self) -> str:
        notes = (f"note: {note}" for note in self.notes)
        return tables.text_of([self.title, self.span, "", *self.opening(), *notes], [self.table()])

    def as_json(self) -> dict[str, Any]:
        nights = [night.json for night in self.nights]
        return {"bed": self.bed, "nights": nights, "notes": list(self.notes)}


def trend_of(
    state_dir: Path,
    bed: str | None,
    count: int,
    *,
    hindsight: bool = True,
    zone: tzinfo | None = None,
) -> Trend:
    """The bed's last `count` nights, without stubs and naps."""
    with open_store(state_dir) as store:
        stays, naps = last_stays(store, bed, count, zone)
        reports = (report_on(of_stay(store, s, hindsight=hindsight, zone=zone)) for s in stays)
        nights = sorted(map(TrendNight.of, reports), key=lambda night: night.in_bed().timestamp())
    remarks: dict[str, list[str]] = {}
    for night in nights:
        for remark in night.remarks:
            remarks.setdefault(remark, []).append(night_of(night.evening))
    notes = [
        f"{remark} ({'every night' if len(dates) == len(nights) > 1 else ', '.join(dates)})"
        for remark, dates in remarks.items()
    ]
    if naps:
        notes.append(f"naps are left out: {listed([nap.about(zone) for nap in naps])}")
    return Trend(stays[0].bed, tuple(nights), tuple(notes))


def night_of(evening: date) -> str:
    """A night's name in the table and the plot, which gives both of its dates: "06–07 Mar"."""
    morning = evening + timedelta(days=1)
    first = f"{evening:%d}" if evening.month == morning.month else f"{evening:%d %b}"
    return f"{first}–{morning:%d %b}"


def _amount(figure: Figure) -> str:
    if figure.value is None:
        return tables.value_text("", figure)
    limits = " ({:.0f}–{:.0f})".format(*figure.range) if figure.range and figure.width else ""
    return f"{figure.value:.0f}{limits}"


def _moment(night: TrendNight, key: str) -> str:
    figure = night.figures[key]
    if figure.value is None or figure.range is None:
        return tables.value_text(key, figure)
    value, early, late = (night.in_bed(minutes) for minutes in (figure.value, *figure.range))
    return f"{value:%H:%M}" + (f" ({early:%H:%M}–{late:%H:%M})" if figure.width else "")
