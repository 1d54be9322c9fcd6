"""The files that `report` and `export` write. Paths are checked before any work is done."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from hypnod.atomic import write_atomically
from hypnod.errors import HypnodError
from hypnod.reports.night import Night
from hypnod.reports.report import Report
from hypnod.reports.trend import Trend

_PAGE, _PICTURE = (".html", ".htm"), (".png",)


def is_folder(path: Path) -> bool:
    return path.is_dir() or not (path.exists() or re.fullmatch(r"\.[A-Za-z]+", path.suffix))


def check_report_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        if not is_folder(path) and path.suffix.lower() not in _PAGE + _PICTURE:
            raise HypnodError(f"{path}: name a .html or .png file, or a folder for both")


def write_report(report: Report | Trend, paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if is_folder(path):
            yield from write_pair(path, report.file_stem, page_and_plot(report))
        else:
            write(path, _render(report, path.suffix))
            yield path


def page_and_plot(report: Report | Trend) -> dict[str, bytes]:
    return {suffix: _render(report, suffix) for suffix in (".html", ".png")}


def _render(report: Report | Trend, suffix: str) -> bytes:
    from hypnod.reports.page import as_html, as_png

    return as_html(report) if suffix.lower() in _PAGE else as_png(report)


def write_pair(folder: Path, name: str, files: Mapping[str, bytes]) -> list[Path]:
    """Recordings of different people may share a name, so an earlier report is never replaced."""
    stem, copy = name, 1
    while any((folder / f"{stem}{suffix}").exists() for suffix in files):
        copy += 1
        stem = f"{name}_{copy}"
    for suffix, content in files.items():
        write(folder / f"{stem}{suffix}", content)
    return [folder / f"{stem}{suffix}" for suffix in files]


Exports = dict[Path, Callable[[Night], bytes]]


def plan_exports(paths: Sequence[Path], markers: Path | None) -> Exports:
    from hypnod.reports.exports import FORMATS, marker_log

    for path in paths:
        if path.suffix.lower() not in FORMATS:
            raise HypnodError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    exports = {path: FORMATS[path.suffix.lower()] for path in paths}
    if markers:
        if markers in exports:
            raise HypnodError(f"{markers} cannot hold both the stages and the markers")
        exports[markers] = marker_log
    for path in exports:
        # Nothing is replaced, since the likeliest names are those of the recording and its scoring.
        if path.exists():
            raise HypnodError(f"{path} exists; remove it, or choose another name")
    return exports


def write_exports(night: Night, exports: Exports) -> None:
    contents = {path: export(night) for path, export in exports.items()}
    for path, content in contents.items():
        write(path, content)


def write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise HypnodError(f"cannot write {path}: {error.strerror}") from error
