"""The options that several commands share, and what their text means."""

from pathlib import Path
from typing import Annotated

import typer

from hypnod.errors import HypnodError

SensorOption = Annotated[
    list[str] | None,
    typer.Option(
        "--sensor",
        metavar="NAME=KIND",
        help="Use this channel as eeg, eog, ecg, ppg, resp or spo2, in place of the recognised"
        " ones, or leave it out with none. Repeatable.",
    ),
]
UnitOption = Annotated[
    list[str] | None,
    typer.Option(
        "--unit",
        metavar="NAME=UNIT",
        help="The true unit (V, mV or uV) of a channel, or of all eeg or ecg. Repeatable.",
    ),
]
JoinOption = Annotated[
    bool,
    typer.Option(
        "--join", help="The files are one night: one after another, or a file for each channel."
    ),
]
UseOption = Annotated[
    str | None,
    typer.Option("--use", metavar="KINDS", help="The kinds of sensor to use, separated by commas."),
]
ModelOption = Annotated[
    Path | None,
    typer.Option("--model", metavar="DIR", help="A model bundle, in place of the shipped one."),
]
StoreConfigOption = Annotated[
    Path | None, typer.Option("--config", "-c", help="The daemon's file, which names its store.")
]
StateDirOption = Annotated[
    Path | None,
    typer.Option("--state-dir", metavar="DIR", help="The store's folder.  [default: ./state]"),
]
JobsOption = Annotated[
    int, typer.Option("--jobs", "-j", metavar="N", min=1, help="Work in this many processes.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address."
    ),
]


def state_dir_of(config: Path | None, state_dir: Path | None) -> Path:
    from hypnod.config.settings import default_state_dir, load_settings

    return state_dir or (load_settings(config).state_dir if config else default_state_dir())


def parse_bed(name: str, what: str = "--bed") -> str:
    from hypnod.config.settings import check_bed_name

    try:
        return check_bed_name(name)
    except ValueError as error:
        raise HypnodError(f"{what} {name!r}: {error}") from None


def parse_sensors(pairs: list[str] | None) -> dict[str, str]:
    from hypnod.sensors.kinds import KINDS

    roles = {name: role.lower() for name, role in _split("--sensor", "KIND", pairs).items()}
    for name, role in roles.items():
        if role not in (*KINDS, "none"):
            raise HypnodError(
                f"--sensor {name}={role}: the kind must be {', '.join(KINDS)} or none"
            )
    return roles


def parse_units(pairs: list[str] | None) -> dict[str, str]:
    from hypnod.sensors.units import microvolts_in

    units = _split("--unit", "UNIT", pairs)
    for name, unit in units.items():
        if microvolts_in(unit) is None:
            raise HypnodError(f"--unit {name}={unit}: the unit must be V, mV, uV or nV")
    return units


def parse_use(text: str | None) -> tuple[str, ...]:
    """The kinds of sensor that `--use` names."""
    from hypnod.sensors.kinds import kinds_to_use

    return kinds_to_use(text)


def _split(option: str, placeholder: str, pairs: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs or ():
        name, _, value = (part.strip() for part in pair.rpartition("="))
        if not name or not value:
            raise HypnodError(f"{option} {pair!r}: write it as NAME={placeholder}")
        if values.setdefault(name, value) != value:
            raise HypnodError(f"{option} gives {name} both {values[name]} and {value}")
    return values
