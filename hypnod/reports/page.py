"""The report as one HTML file that loads nothing."""

from base64 import b64encode
from html import escape
from importlib.resources import files
from string import Template

from hypnod.reports import wording
from hypnod.reports.plot import draw
from hypnod.reports.report import Report


def as_html(report: Report) -> str:
    night, sleep = report.night, report.sleep
    hours, minutes = divmod(int(sleep.total_sleep_min), 60)
    headlines = {
        "Total sleep": f"{hours} h {minutes:02} min"
        if hours
        else wording.minutes(sleep.total_sleep_min),
        "Sleep efficiency": wording.share(sleep.sleep_efficiency_percent),
        "Sleep latency": wording.minutes(sleep.sleep_latency_min),
        "Wake after sleep onset": wording.minutes(sleep.waso_min),
    }
    origin = "Stages from a scorer's file."
    if night.automatic:
        model = f" with the model {night.model}" if night.model else ""
        origin = f"Staged automatically by hypnod{model}."
    page = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return page.substitute(
        name=escape(night.name),
        summary=escape(wording.summary(report)),
        notes="".join(f"<li>{escape(note)}</li>" for note in report.notes),
        headlines="".join(f"<div><dt>{k}</dt><dd>{v}</dd></div>" for k, v in headlines.items()),
        picture=b64encode(draw(report, "svg")).decode(),
        tables="\n".join(map(_table, wording.tables(report))),
        origin=escape(origin),
    )


def _table(table: wording.Table) -> str:
    head = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in [table.title, *table.columns])
    rows = "".join(
        f'<tr><th scope="row">{escape(name)}</th>'
        + "".join(f"<td>{escape(cell)}</td>" for cell in cells)
        + "</tr>"
        for name, *cells in table.rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
