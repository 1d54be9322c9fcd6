import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hypnod.cli import app, complain, options, with_flags
from hypnod.cli._scorings import CodesOption, ColumnOption, EpochOption, TimesOption
from hypnod.errors import HypnodError

if TYPE_CHECKING:
    from hypnod.reports.night import Night

NightArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="[NIGHT]",
        show_default=False,
        help="A recording to stage, or a stored night: its id, BED for that bed's last, or"
        " BED/2026-03-01 for the one that began then. `hypnod night list` shows them.",
    ),
]
LiveOption = Annotated[
    bool, typer.Option("--live", help="Take the stages as they were published, without hindsight.")
]


@app.command()
def report(
    night: NightArgument = None,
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
    live: LiveOption = False,
    config: options.StoreConfigOption = None,
    state_dir: options.StateDirOption = None,
    scoring_start: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="When in NIGHT the scoring begins, if their clocks disagree."
        ),
    ] = None,
    codes: CodesOption = None,
    epoch_s: EpochOption = None,
    column: ColumnOption = None,
    times: TimesOption = None,
    use: options.UseOption = None,
    model: options.ModelOption = None,
    sensor: options.SensorOption = None,
    unit: options.UnitOption = None,
) -> None:
    """Sleep figures and the hypnogram of a stored night, a recording or a scoring."""
    from hypnod.formats.scorings import read_scoring
    from hypnod.reports import sources, wording
    from hypnod.reports.destinations import check_report_paths, write_report
    from hypnod.reports.report import Report, report_on
    from hypnod.reports.trend import Trend, trend_of

    check_report_paths(output or [])
    scored = (
        read_scoring(scoring, codes=codes, epoch_s=epoch_s, column=column, times=times)
        if scoring
        else None
    )
    made: Report | Trend
    if last:
        if scoring or start or end or use or model or sensor or unit:
            raise HypnodError("--last takes whole stored nights: no recording, scoring or times")
        made = trend_of(_store(night, config, state_dir), night, last, hindsight=not live)
    elif scoring and scored and not (night or config or state_dir):
        made = report_on(sources.of_scoring(scored, scoring.stem), start, end)
    else:
        staged = _staged(night, not live, config, state_dir, use, model, sensor, unit)
        made = report_on(staged, start, end, scored, scoring_start)
    made = replace(made, notes=tuple(map(with_flags, made.notes)))
    for path in write_report(made, output or []):
        complain(f"wrote {path}")
    if as_json:
        print(json.dumps(made.as_json(), indent=2))
    else:
        print(made.as_text() if isinstance(made, Trend) else wording.as_text(made))
    if not (output or as_json):
        print("\nAdd -o FOLDER for the printable page and the plot.")


@app.command()
def export(
    night: NightArgument = None,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="EDF+ annotations (.edf), WFDB annotations (.st) or a table (.csv). Repeatable.",
        ),
    ] = None,
    markers: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a CSV of the night's markers and their stages."),
    ] = None,
    scoring: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Convert a scorer's stages instead.")
    ] = None,
    live: LiveOption = False,
    config: options.StoreConfigOption = None,
    state_dir: options.StateDirOption = None,
    codes: CodesOption = None,
    epoch_s: EpochOption = None,
    column: ColumnOption = None,
    times: TimesOption = None,
    use: options.UseOption = None,
    model: options.ModelOption = None,
    sensor: options.SensorOption = None,
    unit: options.UnitOption = None,
) -> None:
    """Write a night's stages as EDF+, WFDB or CSV. No existing file is replaced."""
    from hypnod.formats.scorings import read_scoring
    from hypnod.reports import sources
    from hypnod.reports.destinations import plan_exports, write_exports

    exports = plan_exports(output or [], markers)
    if not exports:
        raise HypnodError("name a file to write with -o, such as -o night.csv")
    if scoring is None:
        hypnogram = _staged(night, not live, config, state_dir, use, model, sensor, unit)
    elif night is None:
        scored = read_scoring(scoring, codes=codes, epoch_s=epoch_s, column=column, times=times)
        hypnogram = sources.of_scoring(scored, scoring.stem)
    else:
        raise HypnodError("export either a night or a --scoring, not both")
    write_exports(hypnogram, exports)
    for note in hypnogram.notes:
        complain(note)


def _staged(
    night: str | None,
    hindsight: bool,
    config: Path | None,
    state_dir: Path | None,
    use: str | None,
    model: Path | None,
    sensor: list[str] | None,
    unit: list[str] | None,
) -> "Night":
    from hypnod.formats.folders import is_recording
    from hypnod.formats.recordings import locate
    from hypnod.reports.stored import of_store

    path = locate(Path(night or ""))
    if path.is_file() and not is_recording(path):
        raise HypnodError(
            f"{path}: not a recording; name a scoring with --scoring, or a configuration with -c"
        )
    if path.is_file():
        from hypnod.api import stage

        sensors, units = options.parse_sensors(sensor), options.parse_units(unit)
        kinds = options.parse_use(use)
        return stage(
            path, use=kinds, model=model, hindsight=hindsight, sensors=sensors, units=units
        ).night
    if model or sensor or unit or use:
        absent = f"{night}: no such file, and " if night else ""
        raise HypnodError(f"{absent}--use, --model, --sensor and --unit need a recording to stage")
    return of_store(_store(night, config, state_dir), night, hindsight=hindsight)


def _store(night: str | None, config: Path | None, state_dir: Path | None) -> Path:
    folder = options.state_dir_of(config, state_dir)
    if night and not folder.is_dir():
        raise HypnodError(
            f"{night}: no such file, and no store in {folder}; see -c and --state-dir"
        )
    return folder
