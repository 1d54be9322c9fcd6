from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app, options


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The copy to write.")],
    config: options.StoreConfigOption = None,
    state_dir: options.StateDirOption = None,
) -> None:
    """Copy the store as it is at one moment, also while the daemon runs. The copy is private."""
    from hypnod.store.copies import back_up
    from hypnod.store.nights import open_store

    folder = options.state_dir_of(config, state_dir)
    with open_store(folder) as store:
        nights = back_up(store.connection, folder, file)
    print(f"{file}: {nights} {'night' if nights == 1 else 'nights'}")
