import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app, complain
from hypnod.errors import HypnodError

ConfigArgument = Annotated[Path, typer.Argument(metavar="CONFIG", help="The YAML file.")]


@app.command()
def run(
    config: ConfigArgument,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Be the I-th of N daemons that share the beds.")
    ] = "1/1",
) -> None:
    """Run the daemon. SIGHUP reloads the beds; SIGTERM stops it."""
    # Until the daemon installs its own handlers, these signals would kill it.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from hypnod.config.settings import load_settings
    from hypnod.store.shards import Shard

    part, settings = Shard.parse(shard), load_settings(config)

    import asyncio

    from hypnod.daemon.logs import start_logging
    from hypnod.daemon.service import Service

    start_logging()
    asyncio.run(Service(settings, lambda: load_settings(config), part).run())


@app.command()
def check(
    config: ConfigArgument,
    message: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Show what a sample message of a device would give."),
    ] = None,
    topic: Annotated[
        str | None, typer.Option(help="The sample's topic.  [default: each device's in turn]")
    ] = None,
) -> None:
    """Validate a configuration file and what it names, without starting anything."""
    from hypnod.daemon.plans import check_file

    if topic and not message:
        raise HypnodError("--topic needs --message")
    settings, notes = check_file(config)
    for note in notes:
        complain(note)
    beds = len(settings.beds)
    print(f"{config}: ok, {beds} {'bed' if beds == 1 else 'beds'}")
    if message:
        from hypnod.daemon.mqtt.preview import preview

        lines, problem = preview(settings, message, topic)
        print(*lines, sep="\n", flush=True)
        if problem:
            raise HypnodError(f"{message}: {problem}")
