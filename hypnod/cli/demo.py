from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app, options, with_flags
from hypnod.errors import HypnodError


@app.command()
def demo(
    recording: Annotated[
        Path | None,
        typer.Argument(
            metavar="[RECORDING]", help="Any file that `inspect` reads.  [default: a simulation]"
        ),
    ] = None,
    speed: Annotated[
        float | None,
        typer.Option(metavar="X", help="Times real time.  [default: done in about a minute]"),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the ward page if there is a display.")] = True,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="The broker's.  [default: 1883]"),
    ] = None,
    http_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="The page's.  [default: 9750]"),
    ] = None,
    model: options.ModelOption = None,
    sensor: options.SensorOption = None,
    unit: options.UnitOption = None,
) -> None:
    """Run the whole system, broker included, on a recording or a simulated patient.

    Where a port is taken, it picks a free one. It ends on the night's report.
    """
    if speed is not None and not 0 < speed < float("inf"):
        raise HypnodError(f"--speed should be a number above 0, not {speed:g}")
    sensors, units = options.parse_sensors(sensor), options.parse_units(unit)

    from hypnod.daemon.demo import run_demo

    report = run_demo(
        recording,
        speed,
        model=model,
        sensors=sensors,
        units=units,
        browser=browser,
        port=port,
        http_port=http_port,
        announce=lambda banner: print(with_flags(banner), flush=True),
    )
    print(f"\n{with_flags(report)}")
