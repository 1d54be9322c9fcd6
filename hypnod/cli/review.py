from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app, complain, options
from hypnod.cli._groups import with_option_groups
from hypnod.cli._nights import NightOptions, NightsArgument
from hypnod.cli._scorings import ScoringOptions, ScoringStartOption


@app.command()
@with_option_groups
def review(
    nights: NightsArgument = None,
    *,
    join: options.JoinOption = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE.csv",
            help="Keep a recording's answers here.  [default: NAME.review.csv beside it]",
        ),
    ] = None,
    scoring: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Start from these stages, in place of hypnod's."),
    ] = None,
    reviewer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Who signs the answers.  [default: your login name]"),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the screen if there is a display.")] = True,
    http_port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="N", show_default=False, help="[default: any free port]"
        ),
    ] = 0,
    chosen: NightOptions,
    scoring_start: ScoringStartOption = None,
    reading: ScoringOptions,
) -> None:
    """Check and correct a night on its signals, in the browser.

    Each answer is saved at once. Reports and exports of the night then follow the review.
    """
    import asyncio

    from hypnod.review.keeping import keeper_of
    from hypnod.review.server import serve
    from hypnod.review.session import Review
    from hypnod.review.traces import recordings_of
    from hypnod.web.keys import open_browser

    staged = chosen.night(nights or [], hindsight=True, join=join)
    for note in staged.notes:
        complain(note)
    recordings_of(staged)  # A night that cannot be shown is refused before anything is saved.
    scored = reading.read(scoring, staged.duration_s) if scoring else None
    opened = Review(staged, keeper_of(staged, output), reviewer)
    if scoring and scored:
        opened.start_from(scored, scoring.name, scoring_start)

    def on_ready(link: str) -> None:
        print(f"Review {staged.title} at\n\n  {link}\n")
        print(f"Each answer is saved at once, in {opened.keeper.place}. Ctrl-C ends.", flush=True)
        if browser:
            open_browser(link)

    asyncio.run(serve(opened, http_port, on_ready))
    opened.refresh()
    print(f"\n{len(opened.checked)} of {len(opened.said)} epochs are checked.")
