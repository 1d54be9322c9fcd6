"""The command line: it parses, calls and prints.

Each module here defines its commands on `app`, and imports what they need inside them, so that
`--help` stays instant.
"""

import gc
import importlib
import pkgutil
import re
import sys
from typing import Annotated

import typer

from hypnod.errors import HypnodError

FLAGS = {
    "epoch_s": "--epoch-seconds",
    "column": "--stage-column",
    "sensors": "--sensor",
    "units": "--unit",
    "start": "--from",
    "end": "--to",
}
"""The flags that are not spelt as their Python keywords are."""

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("hypnod", version("hypnod"))
        raise typer.Exit


@app.callback()
def _hypnod(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Live sleep staging at the bedside. Research software, not a medical device."""


def with_flags(text: str) -> str:
    """The text with each `errors.option` as its flag."""
    return re.sub(r"`(\w+)=`", lambda m: FLAGS.get(m[1], "--" + m[1].replace("_", "-")), text)


def complain(problem: object) -> None:
    """Print one line on stderr."""
    print("hypnod:", with_flags(" ".join(str(problem).split())), file=sys.stderr)


def main() -> None:
    # At Python's default, collecting takes a tenth of the time of imports and of a report.
    gc.set_threshold(20_000)
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    try:
        app(prog_name="hypnod")
    except (HypnodError, OSError) as error:
        complain(error)
        sys.exit(1)
