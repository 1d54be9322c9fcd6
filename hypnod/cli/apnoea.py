"""`hypnod train-apnoea`."""

from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app
from hypnod.extras import import_extra


@app.command(hidden=True)
def train_apnoea(
    data: Annotated[
        Path, typer.Argument(help="Holds apnea-ecg-beats, slpdb-beats and slpdb-excerpts.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The weights' file.")],
) -> None:
    """Train the weights behind p_apnoea, which ship with the package."""
    import_extra("sklearn", "train", "training")
    from hypnod.atomic import write_atomically
    from hypnod.training.fit.apnoea import train

    write_atomically(output, train(data).dump())
