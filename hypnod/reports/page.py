"""A report as one self-contained HTML file, or as its picture alone."""

import re
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from html import escape
from importlib.resources import files
from string import Template
from typing import Final

from matplotlib.figure import Figure

from hypnod.reports import tables, wording
from hypnod.reports.figures import minutes_text, name_of
from hypnod.reports.limits import has_only_oxygen
from hypnod.reports.pictures import ALONE, ON_PAGE, ON_PHONE, PlotLayout, render
from hypnod.reports.plot import draw_night
from hypnod.reports.report import Report
from hypnod.reports.trend import Trend
from hypnod.reports.trend_plot import draw_trend

_OF_SLEEP: Final = ("total_sleep_min", "sleep_efficiency_percent", "sleep_latency_min", "waso_min")
_OF_OXYGEN: Final = ("mean_spo2_percent", "lowest_spo2_percent", "spo2_under_90_min")
_BRACKETED, _UNBROKEN = re.compile(r"\(.*\)"), r"<span>\g<0></span>"
_SIGNATURE: Final = '<p class="signature"><span>Signed</span><span>Date</span></p>'


def as_png(report: Report | Trend) -> bytes:
    return render(_painter(report), ALONE, "png")


def as_html(report: Report | Trend) -> bytes:
    headlines = signature = ""
    if isinstance(report, Trend):
        sentences, notes, shown = report.opening(), list(report.notes), [report.table()]
        texts = {
            "name": report.title,
            "span": report.span,
            "picture_text": "Total sleep, its timing and disturbed breathing, night by night",
            "origin": "Staged automatically by hypnod.",
        }
    else:
        sentences, notes = wording.opening(report), wording.other_notes(report)
        shown = tables.tables(report)
        keys = _OF_OXYGEN if has_only_oxygen(report.night) else _OF_SLEEP
        headlines = "".join(_headline(report, key) for key in keys if key in report.figures)
        signature = _SIGNATURE if report.night.answers.reviewers else ""
        texts = {
            "name": report.night.title,
            "span": wording.span(report),
            "picture_text": "The hypnogram: sleep stages over the night, and any vitals under it",
            "origin": wording.origin(report),
        }
    meanings = wording.terms([*sentences, *notes], shown).items()
    page = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    html = page.substitute(
        {name: escape(text) for name, text in texts.items()},
        opening=escape(" ".join(sentences)),
        notes="".join(f"<li>{escape(tables.capitalised(note))}.</li>" for note in notes),
        headlines=headlines,
        picture=b64encode(render(_painter(report), ON_PAGE, "svg")).decode(),
        narrow_picture=b64encode(render(_painter(report), ON_PHONE, "svg")).decode(),
        tables="\n".join(map(_table, shown)),
        terms=" ".join(f"<dfn>{escape(term)}</dfn>: {escape(text)}." for term, text in meanings),
        signature=signature,
    )
    return html.encode(errors="replace")


def _painter(report: Report | Trend) -> Callable[[Figure, PlotLayout], None]:
    return partial(draw_trend, report) if isinstance(report, Trend) else partial(draw_night, report)


def _headline(report: Report, key: str) -> str:
    figure = report.figures[key]
    value, limits = tables.value_text(key, figure), tables.range_text(figure)
    if key.endswith("_min") and figure.value is not None:
        value = minutes_text(figure.value)
        limits = limits and " to ".join(map(minutes_text, figure.range or ()))
    texts = value, figure.why_unknown, limits and f"{tables.RANGE}: {limits}", figure.remark
    cells = "".join(f"<dd>{escape(text)}</dd>" for text in texts if text)
    return f"<div><dt>{tables.capitalised(name_of(key))}</dt>{cells}</div>"


def _table(table: tables.Table) -> str:
    head = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in [table.title, *table.columns])
    rows = "".join(
        f'<tr><th scope="row">{escape(name)}</th>'
        + "".join(f"<td>{_BRACKETED.sub(_UNBROKEN, escape(cell))}</td>" for cell in cells)
        + "</tr>"
        for name, *cells in table.rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
