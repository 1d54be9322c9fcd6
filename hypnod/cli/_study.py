"""`hypnod report` on several nights."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from hypnod.cli import complain, with_flags
from hypnod.cli._nights import NightOptions, expanded
from hypnod.cli._scorings import ScoringOptions
from hypnod.errors import HypnodError

if TYPE_CHECKING:
    from hypnod.workers import Workers


def report_on_each(
    names: Sequence[str],
    chosen: NightOptions,
    workers: "Workers",
    *,
    hindsight: bool,
    start: str | None,
    end: str | None,
    reading: ScoringOptions,
    table: Path | None,
    folders: Sequence[Path],
    as_json: bool,
) -> None:
    """A night that fails gets a line on stderr and a row that says why. The exit code is then 1."""
    from hypnod.formats.recordings import locate
    from hypnod.reports.destinations import is_folder, write_report
    from hypnod.reports.report import report_on
    from hypnod.reports.study import Study
    from hypnod.reports.study_table import receipts_of, write_table

    if not all(map(is_folder, folders)):
        raise HypnodError("with --table or several nights, -o takes a folder for their pages")
    names = [n for name in names for n in (expanded([name]) if chosen.is_folder(name) else [name])]
    made: dict[int, dict[str, Any] | HypnodError] = {}

    def finish(index: int, figures: dict[str, Any] | HypnodError, reused: bool = False) -> None:
        if isinstance(figures, HypnodError):
            made[index] = HypnodError(with_flags(str(figures)))
            complain(figures)
        else:
            made[index] = figures | {"notes": list(map(with_flags, figures["notes"]))}
            complain(f"{names[index]}: {'already done' if reused else 'done'}")

    files = [index for index, name in enumerate(names) if locate(Path(name)).is_file()]
    if files:
        pages = tuple(folder.absolute() for folder in folders)
        study = Study(chosen.staging(hindsight=hindsight), start, end, asdict(reading), pages)
        paths = [locate(Path(names[index])) for index in files]
        for outcome in study.run(paths, workers, table and receipts_of(table)):
            finish(files[outcome.index], outcome.figures, outcome.reused)
    # A stored night needs no staging, and may have changed since the last run.
    for index in (index for index in range(len(names)) if index not in made):
        try:
            report = report_on(chosen.night([names[index]], hindsight=hindsight), start, end)
            list(write_report(report, folders))
            finish(index, report.as_json())
        except HypnodError as error:
            finish(index, error)
    rows = [(name, made[index]) for index, name in enumerate(names)]
    if table:
        write_table(table, rows)
        complain(f"wrote {table}")
    if as_json:
        listed = [
            {"source": name, **({"error": str(each)} if isinstance(each, HypnodError) else each)}
            for name, each in rows
        ]
        print(json.dumps({"nights": listed}, indent=2))
    if any(isinstance(each, HypnodError) for each in made.values()):
        raise typer.Exit(1)
