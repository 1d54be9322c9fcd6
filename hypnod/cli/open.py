from typing import Annotated

import typer

from hypnod.cli import app, options
from hypnod.errors import HypnodError

BROWSER_START_S = 5


@app.command("open")
def open_page(
    config: options.StoreConfigOption = None,
    state_dir: options.StateDirOption = None,
    http_port: Annotated[
        int | None,
        typer.Option(
            min=1, max=65535, metavar="N", help="The page's, such as a shard's.  [default: 9750]"
        ),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the link if there is a display.")] = True,
) -> None:
    """Print the link that signs a browser in to the ward page, and open it."""
    from hypnod.config.settings import HttpSettings, load_settings
    from hypnod.web.keys import open_browser, page_link, read_key

    http = load_settings(config).http if config else HttpSettings()
    folder = options.state_dir_of(config, state_dir)
    key = None
    if not (http.open or http.password_file):
        try:
            key = read_key(folder)
        except PermissionError:
            problem = f"only the daemon's user may read the key in {folder}: run this as that user"
            raise HypnodError(problem) from None
        except FileNotFoundError:
            key = None
        if not key:
            raise HypnodError(
                f"there is no key in {folder}: the daemon makes one as it starts; "
                "name its file with -c, or its folder with --state-dir"
            )
    link = page_link(http.host, http_port or http.port, key)
    print(link, flush=True)
    if browser and (opening := open_browser(link)):
        opening.join(BROWSER_START_S)
