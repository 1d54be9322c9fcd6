from pathlib import Path
from typing import Annotated, Any

import typer

from hypnod.cli import app, complain, options
from hypnod.cli._nights import NightOptions, NightsArgument
from hypnod.cli._scorings import (
    CodesOption,
    ColumnOption,
    EpochOption,
    ScoringStartOption,
    TimesOption,
)


@app.command()
def review(
    nights: NightsArgument = None,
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
    config: options.StoreConfigOption = None,
    state_dir: options.StateDirOption = None,
    scoring_start: ScoringStartOption = None,
    codes: CodesOption = None,
    epoch_s: EpochOption = None,
    column: ColumnOption = None,
    times: TimesOption = None,
    use: options.UseOption = None,
    model: options.ModelOption = None,
    sensor: options.SensorOption = None,
    unit: options.UnitOption = None,
) -> None:
    """Check and correct a night on its signals, in the browser.

    Each answer is saved at once. Reports and exports of the night then follow the review.
    """
    import asyncio

    from hypnod.formats.scorings import read_scoring
    from hypnod.review.keeping import keeper_of
    from hypnod.review.server import serve
    from hypnod.review.session import Review
    from hypnod.review.traces import recordings_of
    from hypnod.web.keys import open_browser

    chosen = NightOptions(
        hindsight=True,
        use=use,
        model=model,
        sensor=sensor,
        unit=unit,
        config=config,
        state_dir=state_dir,
    )
    staged = chosen.night(nights or [], join=join)
    for note in staged.notes:
        complain(note)
    recordings_of(staged)  # A night that cannot be shown is refused before anything is saved.
    reading: dict[str, Any] = {"codes": codes, "epoch_s": epoch_s, "column": column, "times": times}
    scored = read_scoring(scoring, **reading, recording_s=staged.duration_s) if scoring else None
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
