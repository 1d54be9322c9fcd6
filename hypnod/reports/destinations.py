"""The files that `report` and `export` write. Paths are checked before any work is done."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hypnod.atomic import write_atomically
from hypnod.errors import HypnodError
from hypnod.reports.night import Night
from hypnod.reports.report import Report
from hypnod.reports.trend import Trend

_PAGE, _PICTURE = (".html", ".htm"), (".png",)


def _is_folder(path: Path) -> bool:
    return path.is_dir() or not (path.exists() or re.fullmatch(r"\.[A-Za-z]+", path.suffix))


def check_report_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        if not _is_folder(path) and path.suffix.lower() not in _PAGE + _PICTURE:
            raise HypnodError(f"{path}: name a .html or .png file, or a folder for both")


def write_report(report: Report | Trend, paths: Sequence[Path]) -> Iterator[Path]:
    if not paths:
        return
    from hypnod.reports.page import as_html, as_png

    for path in paths:
        for file in _free_pair(path, report.file_stem) if _is_folder(path) else [path]:
            _write(file, as_html(report) if file.suffix.lower() in _PAGE else as_png(report))
            yield file


def _free_pair(folder: Path, name: str) -> list[Path]:
    """Recordings of different people may share a name, so an earlier report is never replaced."""
    stem, copy = name, 1
    while (folder / f"{stem}.html").exists() or (folder / f"{stem}.png").exists():
        copy += 1
        stem = f"{name}_{copy}"
    return [folder / f"{stem}.html", folder / f"{stem}.png"]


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
        # The obvious names are those of the recording itself and of its scorer's file.
        if path.exists():
            raise HypnodError(f"{path} exists; remove it, or choose another name")
    return exports


def write_exports(night: Night, exports: Exports) -> None:
    contents = {path: export(night) for path, export in exports.items()}
    for path, content in contents.items():
        _write(path, content)


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise HypnodError(f"cannot write {path}: {error.strerror}") from error
