from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app
from hypnod.cli.options import SensorOption, UnitOption, parse_sensors, parse_units


@app.command()
def inspect(
    path: Annotated[Path, typer.Argument(metavar="RECORDING", help="A WFDB, EDF or BDF file.")],
    sensor: SensorOption = None,
    unit: UnitOption = None,
) -> None:
    """Show a recording's channels, the view each maps to, units and quality."""
    from hypnod.reports.inspection import count_states, describe
    from hypnod.sensors.recordings import read_header

    recording = read_header(path, sensors=parse_sensors(sensor), units=parse_units(unit))
    print(*describe(recording, count_states(recording)), sep="\n")
