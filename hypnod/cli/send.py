"""`hypnod send`."""

from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app, complain, options
from hypnod.cli._broker import ConfigOption, HostOption, PortOption, PrefixOption, broker_settings
from hypnod.errors import HypnodError


@app.command()
def send(
    path: Annotated[
        Path, typer.Argument(metavar="RECORDING", help="Any file that `inspect` reads.")
    ],
    bed: Annotated[str, typer.Option(help="The bed whose signal topics get it.")],
    speed: Annotated[float, typer.Option(help="Times real time.")] = 1,
    binary: Annotated[bool, typer.Option("--binary", help="The compact form, not JSON.")] = False,
    use: options.UseOption = None,
    sensor: options.SensorOption = None,
    unit: options.UnitOption = None,
    config: ConfigOption = None,
    host: HostOption = None,
    port: PortOption = None,
    prefix: PrefixOption = None,
    username: Annotated[str | None, typer.Option(help="The account of the bed's device.")] = None,
    password_file: Annotated[Path | None, typer.Option(help="Holds its password.")] = None,
) -> None:
    """Play a recording to MQTT as a device would."""
    import asyncio

    from hypnod.daemon.mqtt.sender import send_recording
    from hypnod.formats.recordings import open_recording

    if not speed > 0:
        raise HypnodError(f"--speed {speed:g}: it should be above 0")
    options.parse_bed(bed)
    if password_file and not username:
        raise HypnodError("--password-file needs --username")
    mqtt, kinds = broker_settings(config, host, port, prefix), options.parse_use(use)
    if username:
        mqtt = mqtt.model_copy(update={"username": username, "password_file": password_file})
    sensors, units = options.parse_sensors(sensor), options.parse_units(unit)
    recording = open_recording(path, sensors=sensors, units=units)
    recording.require(kinds)
    for note in recording.notes:
        complain(f"{recording.path}: {note}")
    names = ", ".join(sensor.name for sensor in recording.sensors if sensor.kind in kinds)
    print(f"Sending {recording.duration_s / 60:.1f} min of {names} to {bed}.", flush=True)
    sending = send_recording(recording, kinds, mqtt, bed, speed=speed, binary=binary)
    count, unheard = asyncio.run(sending)
    print(f"The broker has taken {count} messages.")
    if unheard:
        complain(f"nobody subscribed to {unheard} of them: does a daemon serve the bed {bed}?")
