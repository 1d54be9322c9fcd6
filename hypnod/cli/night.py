from pathlib import Path
from typing import Annotated, get_args

import typer

from hypnod.cli import app
from hypnod.cli._broker import ConfigOption, HostOption, PortOption, PrefixOption, broker_settings
from hypnod.errors import HypnodError

_FORMS = "BED new|end|lights-off|lights-on, list [BED], or delete ID"


@app.command()
def night(
    words: Annotated[list[str], typer.Argument(metavar="WORDS...", help=f"{_FORMS}.")],
    config: ConfigOption = None,
    host: HostOption = None,
    port: PortOption = None,
    prefix: PrefixOption = None,
    state_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The store, to list or delete.  [default: ./state]"),
    ] = None,
) -> None:
    """Mark a change of sleeper or the time in bed; list or delete stored nights.

    \b
    hypnod night BED new|end|lights-off|lights-on
    hypnod night list [BED]
    hypnod night delete ID
    """
    import asyncio

    from hypnod.config.settings import check_bed_name, default_state_dir, load_settings
    from hypnod.daemon.commands import ask, delete_night, list_nights
    from hypnod.messages import NightAction

    settings = load_settings(config) if config else None
    folder = state_dir or (settings.state_dir if settings else default_state_dir())
    actions: dict[str, NightAction] = {action: action for action in get_args(NightAction)}
    match words:
        case [bed, action] if action in actions:
            try:
                check_bed_name(bed)
            except ValueError as error:
                raise HypnodError(str(error)) from None
            if settings and bed not in settings.beds:
                raise HypnodError(f"{config} has no bed {bed!r}")
            mqtt = broker_settings(config, host, port, prefix)
            reply = asyncio.run(ask(mqtt, bed, actions[action]))
            if not reply.done:
                raise HypnodError(f"{bed}: {reply.detail}")
            print(f"{bed}: {reply.detail}")
        case ["delete", night_id]:
            delete_night(folder, night_id)
            print(f"deleted {night_id}")
        case ["list"] | ["list", _]:
            for line in list_nights(folder, *words[1:]):
                print(line)
        case _:
            raise HypnodError(f"`night` takes {_FORMS}; not {' '.join(words)!r}")
