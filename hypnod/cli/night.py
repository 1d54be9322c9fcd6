from typing import Annotated, get_args

import typer

from hypnod.cli import app, complain, options
from hypnod.cli._broker import ConfigOption, HostOption, PortOption, PrefixOption, broker_settings
from hypnod.errors import HypnodError

_FORMS = "BED new|end|lights-off|lights-on, ID lights-off|lights-on, list [BED], or delete ID"


@app.command()
def night(
    words: Annotated[list[str], typer.Argument(metavar="WORDS...", help=f"{_FORMS}.")],
    config: ConfigOption = None,
    host: HostOption = None,
    port: PortOption = None,
    prefix: PrefixOption = None,
    state_dir: options.StateDirOption = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When the lights went off or on, such as 23:10."),
    ] = None,
) -> None:
    """Mark a change of sleeper or the time in bed; list or delete stored nights.

    \b
    hypnod night BED new|end|lights-off|lights-on
    hypnod night BED|ID lights-off|lights-on --at TIME
    hypnod night list [BED]
    hypnod night delete ID
    """
    import asyncio
    from datetime import UTC, datetime, timedelta

    from hypnod.config.settings import load_settings
    from hypnod.daemon.commands import ask, delete_night, list_nights, mark_ended_night, time_meant
    from hypnod.messages import NightAction

    settings = load_settings(config) if config else None
    folder = options.state_dir_of(config, state_dir)
    actions: dict[str, NightAction] = {action: action for action in get_args(NightAction)}
    if at and words[-1] not in ("lights-off", "lights-on"):
        raise HypnodError("--at goes with lights-off or lights-on")
    match words:
        case [night_id, "lights-off" | "lights-on" as action] if "/" in night_id:
            if not at:
                raise HypnodError("a mark on a stored night needs its time: add --at 23:10")
            is_off = action == "lights-off"
            print(mark_ended_night(folder, night_id, "lights_off" if is_off else "lights_on", at))
        case [bed, action] if action in actions:
            options.parse_bed(bed, "bed")
            if settings and bed not in settings.beds:
                raise HypnodError(f"{config} has no bed {bed!r}")
            mqtt = broker_settings(config, host, port, prefix)
            # A time of day is taken to be within 12 hours of the given moment. This one makes that
            # the last 24 hours, with a few minutes to spare for a clock that runs ahead.
            time = time_meant(at, datetime.now(UTC) - timedelta(hours=11.9)) if at else None
            reply = asyncio.run(ask(mqtt, bed, actions[action], time))
            if not reply.done:
                raise HypnodError(f"{bed}: {reply.detail}")
            print(f"{bed}: {reply.detail}")
        case ["delete", night_id]:
            known = broker_settings(config, host, port, prefix) if config or host or port else None
            if not delete_night(folder, night_id, known):
                complain("the broker keeps the night's last stage until the daemon next connects")
            print(f"deleted {night_id}")
        case ["list"] | ["list", _]:
            for line in list_nights(folder, *words[1:]):
                print(line)
        case _:
            raise HypnodError(f"`night` takes {_FORMS}; not {' '.join(words)!r}")
