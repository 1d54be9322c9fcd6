"""`hypnod watch`: what the daemons say, a line at a time."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from hypnod.cli import app, options
from hypnod.cli._broker import ConfigOption, HostOption, PortOption, PrefixOption, broker_settings

if TYPE_CHECKING:
    from hypnod.client import Client


@app.command()
def watch(
    bed: Annotated[str | None, typer.Option(help="Only this bed.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON payload a line.")] = False,
    now: Annotated[bool, typer.Option("--now", help="Also the provisional results.")] = False,
    config: ConfigOption = None,
    host: HostOption = None,
    port: PortOption = None,
    prefix: PrefixOption = None,
) -> None:
    """Print stages, events and statuses as they are published."""
    import asyncio
    import logging

    from hypnod.client import Client
    from hypnod.daemon.mqtt.connection import client_options

    beds = "+" if bed is None else options.parse_bed(bed)
    mqtt = broker_settings(config, host, port, prefix)
    logging.basicConfig(format="hypnod: %(message)s")
    client = Client(bed=beds, prefix=mqtt.prefix, **client_options(mqtt))
    asyncio.run(_print_all(client, as_json, now))


async def _print_all(client: "Client", as_json: bool, now: bool) -> None:
    from hypnod.daemon.terminal import message_line
    from hypnod.messages import NowMessage

    async with client:
        async for message in client:
            if isinstance(message, NowMessage) and not now:
                continue
            line = message.model_dump_json() if as_json else message_line(message, client)
            # Anyone who can publish could otherwise send control codes to this terminal.
            print("".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line), flush=True)
