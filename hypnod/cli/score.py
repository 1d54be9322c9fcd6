import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app, complain, options
from hypnod.cli._groups import with_option_groups
from hypnod.cli._nights import StagingOptions, expanded
from hypnod.errors import HypnodError


@app.command()
@with_option_groups
def score(
    recordings: Annotated[
        list[Path],
        typer.Argument(metavar="RECORDING...", help="Files of signals, or folders of them."),
    ],
    *,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Write DIR/<name>.csv for each."),
    ] = None,
    hindsight: Annotated[
        bool, typer.Option("--hindsight", help="Stage each epoch with the later ones known too.")
    ] = False,
    join: options.JoinOption = False,
    chosen: StagingOptions,
    jobs: options.JobsOption = 1,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Stage recordings as the daemon would. Without -o, print one recording's CSV."""
    from hypnod.reports.score import score, score_into
    from hypnod.workers import Workers

    workers = Workers(jobs, scheduler)
    paths = list(map(Path, expanded(recordings)))
    nights = [paths] if join else [[path] for path in paths]
    if output is None and len(nights) > 1:
        raise HypnodError(
            "several recordings need a folder for their stages: add -o DIR,"
            " or --join if they are one night"
        )
    staging = chosen.staging(hindsight=hindsight)
    if output is None:
        (scored,) = workers.map(partial(score, staging), [[path.absolute() for path in paths]])
        sys.stdout.write(scored.csv)
        for note in scored.notes:
            complain(f"{paths[0]}: {note}")
        return
    failed = False
    for outcome in score_into(output, staging, nights, workers):
        if isinstance(outcome, HypnodError):
            complain(outcome)
            failed = True
            continue
        for note in outcome.notes:
            complain(f"{outcome.recording}: {note}")
        done = " (already done)" if outcome.reused else ""
        print(f"{outcome.recording} -> {outcome.output}{done}", flush=True)
    if failed:
        raise typer.Exit(1)
