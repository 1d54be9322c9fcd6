"""`hypnod train-rhythm` and `hypnod train-breathing`."""

from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app
from hypnod.extras import import_extra


@app.command(hidden=True)
def train_rhythm(
    data: Annotated[
        Path, typer.Argument(help="Holds afdb-beats, mitdb, slpdb-beats, mmash and nsr2db-beats.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The weights' file.")],
) -> None:
    """Train the weights behind heart_rhythm, which ship with the package."""
    import_extra("sklearn", "train", "training")
    from hypnod.atomic import write_atomically
    from hypnod.training.data.rhythms import hearts
    from hypnod.training.fit.rhythm import train

    write_atomically(output, train(hearts(data)).dump())


@app.command(hidden=True)
def train_breathing(
    data: Annotated[Path, typer.Argument(help="Holds slpdb-excerpts and bidmc.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The weights' file.")],
) -> None:
    """Train the weights that tell breathing from noise, which ship with the package."""
    import_extra("sklearn", "train", "training")
    from hypnod.atomic import write_atomically
    from hypnod.training.data.breathing import tracks
    from hypnod.training.fit.breathing import train

    write_atomically(output, train(tracks(data)).dump())
