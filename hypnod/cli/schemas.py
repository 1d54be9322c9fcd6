"""`hypnod schemas`: the description of the MQTT interface, as files."""

from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app


@app.command()
def schemas(folder: Annotated[Path, typer.Argument(help="Where to write them.")]) -> None:
    """Write the JSON Schemas and the AsyncAPI document."""
    from hypnod.daemon.schemas import documents

    folder.mkdir(parents=True, exist_ok=True)
    for name, text in documents().items():
        (folder / name).write_text(text, encoding="utf-8")
