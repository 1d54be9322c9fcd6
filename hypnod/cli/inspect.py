from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app, with_flags
from hypnod.cli._groups import with_option_groups
from hypnod.cli._scorings import ScoringOptions
from hypnod.cli.options import JoinOption, SensorOption, UnitOption, parse_sensors, parse_units
from hypnod.errors import HypnodError


@app.command()
@with_option_groups
def inspect(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="A recording, or a scoring.")
    ],
    *,
    join: JoinOption = False,
    sensor: SensorOption = None,
    unit: UnitOption = None,
    heatmap: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the redundancy matrix here.")
    ] = None,
    reading: ScoringOptions,
) -> None:
    """Show a recording's channels, their quality and which covers for which; or a scoring."""
    from hypnod.atomic import write_atomically
    from hypnod.formats.edf import NoSignalsError
    from hypnod.formats.recordings import read_header
    from hypnod.formats.scorings import NoStagesError
    from hypnod.models.redundancy import LEAST_EPOCHS, Frames
    from hypnod.reports.inspection import count_states, describe, describe_scoring
    from hypnod.reports.redundancy import as_png, as_table

    if heatmap and heatmap.suffix.lower() != ".png":
        raise HypnodError(f"--heatmap {heatmap}: the name must end in .png")
    if len(paths) > 1 and not join:
        raise HypnodError("inspect takes one file; add --join if these files are one night")
    try:
        recording = read_header(paths, sensors=parse_sensors(sensor), units=parse_units(unit))
    except NoSignalsError as error:
        if len(paths) > 1:
            raise
        path = paths[0]
        try:
            scoring = reading.read(path)
        except NoStagesError as other:
            raise HypnodError(
                f"{error}; as a scoring:{str(other).removeprefix(f'{path}:')}"
            ) from None
        print(*map(with_flags, describe_scoring(path.stem, scoring)), sep="\n")
        return
    frames = Frames()
    lines = describe(recording, count_states(recording, frames.add))
    print(*map(with_flags, lines), sep="\n", flush=True)
    redundancy = frames.redundancy()
    if redundancy is None:
        why = f"no redundancy matrix: it needs two sensors with {LEAST_EPOCHS} usable epochs each"
        if heatmap:
            raise HypnodError(why)
        if len(recording.sensors) > 1:
            print(f"\n{why}")
        return
    print("", *as_table(redundancy), sep="\n")
    if heatmap:
        heatmap.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(heatmap, as_png(redundancy))
