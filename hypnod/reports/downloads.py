"""A stored night's report and exports as bytes, for the ward page. Any thread may call these."""

from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path, PurePath
from typing import Final

from hypnod.errors import HypnodError

MEDIA_TYPES: Final = {
    "report.html": "text/html",
    "hypnogram.png": "image/png",
    "stages.csv": "text/csv",
    "stages.edf": "application/octet-stream",
    "stages.st": "application/octet-stream",
    "stages.annot": "text/plain",
}


@dataclass(frozen=True, slots=True)
class Download:
    content: bytes
    media_type: str
    filename: str
    """In local time, such as `bed-1_2026-03-01_2300_report.html`."""


def render(state_dir: Path, night_id: str, name: str, zone: tzinfo | None = None) -> Download:
    """`name` is one of `MEDIA_TYPES`, and `zone` is the reader's if it is not this machine's."""
    # Imported here, so that a daemon loads the code of reports only once a file is asked for.
    from hypnod.reports.stored import of_store

    if name not in MEDIA_TYPES:
        raise HypnodError(f"no such download as {name!r}: there are {', '.join(MEDIA_TYPES)}")
    night = of_store(state_dir, night_id, zone=zone)
    if name.startswith("stages."):
        from hypnod.reports.exports import FORMATS

        content = FORMATS[PurePath(name).suffix](night)
    else:
        from hypnod.reports.page import as_html, as_png
        from hypnod.reports.report import report_on

        content = (as_html if name == "report.html" else as_png)(report_on(night))
    return Download(content, MEDIA_TYPES[name], f"{night.file_stem}_{name}")


def render_trend(state_dir: Path, bed: str, count: int, zone: tzinfo | None = None) -> Download:
    """The page of a bed's last `count` nights."""
    from hypnod.reports.page import as_html
    from hypnod.reports.trend import trend_of

    trend = trend_of(state_dir, bed, count, zone=zone)
    return Download(as_html(trend), "text/html", f"{trend.file_stem}.html")
