import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hypnod.cli import app, complain, options, with_flags
from hypnod.cli._groups import with_option_groups
from hypnod.cli._nights import LiveOption, NightOptions, NightsArgument
from hypnod.cli._scorings import ScoringOptions, ScoringStartOption
from hypnod.errors import HypnodError

if TYPE_CHECKING:
    from hypnod.formats.scorings import Scoring
    from hypnod.reports.night import Night


@app.command()
@with_option_groups
def report(
    nights: NightsArgument = None,
    *,
    scoring: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A scorer's stages: reported alone, or beside NIGHT's."),
    ] = None,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="Write the page (.html), the hypnogram (.png), or both into a folder. Repeatable.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    table: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.csv",
            help="Write a row for each night. NIGHT may then be several, or a folder.",
        ),
    ] = None,
    last: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Report on the bed's last N nights, side by side."),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TIME",
            help="23:15, 2026-03-01T23:15, or 90min from the start.  [default: lights off]",
        ),
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Likewise.  [default: lights on]")
    ] = None,
    join: options.JoinOption = False,
    live: LiveOption = False,
    chosen: NightOptions,
    scoring_start: ScoringStartOption = None,
    reading: ScoringOptions,
    jobs: options.JobsOption = 1,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Sleep figures and the hypnogram of stored nights, recordings or a scoring."""
    from hypnod.reports import sources, wording
    from hypnod.reports.destinations import check_report_paths, write_report
    from hypnod.reports.report import Report, report_on
    from hypnod.reports.study_table import check_table_path, write_table
    from hypnod.reports.trend import Trend, trend_of

    names, output = nights or [], output or []
    check_report_paths(output)
    if table:
        check_table_path(table)
    if last and (len(names) > 1 or join or scoring or start or end or chosen.need_a_recording):
        raise HypnodError("--last takes one bed's whole nights: no recording, scoring or times")
    several = not (join or last) and (len(names) > 1 or any(map(chosen.is_folder, names)))
    if several and (scoring or scoring_start):
        raise HypnodError("--scoring is one night's. Several nights take the scorings beside them")
    if several and not (table or output or as_json):
        raise HypnodError(
            "add --table FILE.csv for a row for each night, or -o DIR for a page for each;"
            " or add --join if these files are one night"
        )
    if several or (table and names and not (join or last or scoring)):
        from hypnod.cli._study import report_on_each
        from hypnod.workers import Workers

        return report_on_each(
            names,
            chosen,
            Workers(jobs, scheduler),
            hindsight=not live,
            start=start,
            end=end,
            reading=reading,
            table=table,
            folders=output,
            as_json=as_json,
        )

    made: Report | Trend
    if last:
        bed = names[0] if names else None
        made = trend_of(chosen.store(bed), bed, last, hindsight=not live)
    elif scoring and not (names or chosen.config or chosen.state_dir):
        made = report_on(sources.of_scoring(reading.read(scoring), scoring.stem), start, end)
    else:
        night, scored = chosen.night(names, hindsight=not live, join=join), None
        if scoring:
            night, scored = _beside(night, scoring, reading)
        made = report_on(night, start, end, scored, scoring_start)
    made = replace(made, notes=tuple(map(with_flags, made.notes)))
    for path in write_report(made, output):
        complain(f"wrote {path}")
    if table:
        from hypnod.reports.study import figures_of

        each = made.as_json()["nights"] if isinstance(made, Trend) else [figures_of(made, scoring)]
        write_table(table, [(" ".join(names) or figures["name"], figures) for figures in each])
        complain(f"wrote {table}")
    if as_json:
        print(json.dumps(made.as_json(), indent=2))
    else:
        print(made.as_text() if isinstance(made, Trend) else wording.as_text(made))
    if not (output or as_json or table):
        print("\nAdd -o FOLDER for the printable page and the plot.")


@app.command()
@with_option_groups
def export(
    nights: NightsArgument = None,
    *,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Annotations for EDF+ (.edf), WFDB (.st) or Luna (.annot), or a table (.csv)."
            " Repeatable.",
        ),
    ] = None,
    markers: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a CSV of the night's markers and their stages."),
    ] = None,
    scoring: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Convert a scorer's stages instead.")
    ] = None,
    join: options.JoinOption = False,
    live: LiveOption = False,
    chosen: NightOptions,
    reading: ScoringOptions,
) -> None:
    """Write a night's stages and events for other programs. No existing file is replaced."""
    from hypnod.reports import limits, sources
    from hypnod.reports.destinations import plan_exports, write_exports

    exports = plan_exports(output or [], markers)
    if not exports:
        raise HypnodError("name a file to write with -o, such as -o night.csv")
    if scoring and not nights:
        night = sources.of_scoring(reading.read(scoring), scoring.stem)
    else:
        if scoring and reading.read(scoring).answers is None:
            raise HypnodError("export either a night or a --scoring, unless that is its review")
        night = chosen.night(nights or [], hindsight=not live, join=join)
        if scoring:
            night, _ = _beside(night, scoring, reading)
    write_exports(night, exports)
    for note in [*night.notes, *limits.signal_limits(night, range(len(night.said)))]:
        complain(note)


def _beside(
    night: "Night", path: Path, reading: ScoringOptions
) -> tuple["Night", "Scoring | None"]:
    """The night, and the scoring to compare it with. A review of the night is applied to it."""
    from hypnod.formats.scorings import review_table

    scoring = reading.read(path, night.duration_s)
    if scoring.answers is None:
        return night, scoring
    return night.reviewed(review_table.read(path, night.start, len(night.said)).answers), None
