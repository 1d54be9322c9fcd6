"""The options by which a command finds the broker."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hypnod.errors import HypnodError

if TYPE_CHECKING:
    from hypnod.config.mqtt import MqttSettings

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", help="The daemon's file: its broker, password and TLS are used."
    ),
]
HostOption = Annotated[str | None, typer.Option(help="The broker's host.  [default: 127.0.0.1]")]
PortOption = Annotated[
    int | None, typer.Option(min=1, max=65535, help="The broker's port.  [default: 1883]")
]
PrefixOption = Annotated[str | None, typer.Option(help="The topics' prefix.  [default: hypnod]")]


def broker_settings(
    config: Path | None, host: str | None, port: int | None, prefix: str | None
) -> "MqttSettings":
    """The file's `mqtt` section, or the defaults, overridden by the options that were given."""
    from pydantic import ValidationError

    from hypnod.config.mqtt import MqttSettings
    from hypnod.config.settings import load_settings

    options = {"host": host, "port": port, "prefix": prefix}
    given = {name: value for name, value in options.items() if value is not None}
    try:
        MqttSettings.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise HypnodError(f"--{first['loc'][0]}: {first['ctx']['error']}") from None
    return (load_settings(config).mqtt if config else MqttSettings()).model_copy(update=given)
