"""The hidden commands that train the detectors, whose weights ship outside any model bundle."""

from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app
from hypnod.extras import import_extra

Output = Annotated[Path, typer.Option("--output", "-o", help="The weights' file.")]


@app.command(hidden=True)
def train_apnoea(
    data: Annotated[
        Path, typer.Argument(help="Holds apnea-ecg-beats, slpdb-beats and slpdb-excerpts.")
    ],
    output: Output,
) -> None:
    """Train the weights behind p_apnoea, which ship with the package."""
    import_extra("sklearn", "train", "training")
    from hypnod.atomic import write_atomically
    from hypnod.training.fit.apnoea import train

    write_atomically(output, train(data).dump())


@app.command(hidden=True)
def train_rhythm(
    data: Annotated[
        Path, typer.Argument(help="Holds afdb-beats, mitdb, slpdb-beats, mmash and nsr2db-beats.")
    ],
    output: Output,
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
    output: Output,
) -> None:
    """Train the weights that tell breathing from noise, which ship with the package."""
    import_extra("sklearn", "train", "training")
    from hypnod.atomic import write_atomically
    from hypnod.training.data.breathing import tracks
    from hypnod.training.fit.breathing import train

    write_atomically(output, train(tracks(data)).dump())
