import sys
from pathlib import Path
from typing import Annotated

import typer

from hypnod.cli import app, complain, options
from hypnod.errors import HypnodError


@app.command()
def score(
    recordings: Annotated[
        list[Path], typer.Argument(metavar="RECORDING...", help="Files of signals, such as EDF.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Write DIR/<name>.csv for each."),
    ] = None,
    hindsight: Annotated[
        bool, typer.Option("--hindsight", help="Stage each epoch with the later ones known too.")
    ] = False,
    use: options.UseOption = None,
    model: options.ModelOption = None,
    sensor: options.SensorOption = None,
    unit: options.UnitOption = None,
    jobs: options.JobsOption = 1,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Stage recordings as the daemon would. Without -o, print one recording's CSV."""
    from hypnod.models.bundle import load_model
    from hypnod.reports.score import Scorer
    from hypnod.workers import Workers

    kinds = options.parse_use(use)
    sensors, units = options.parse_sensors(sensor), options.parse_units(unit)
    workers = Workers(jobs, scheduler)
    if output is None and len(recordings) > 1:
        raise HypnodError("several recordings need a folder for their stages: add -o DIR")
    loaded = load_model(model)
    scorer = Scorer(model and model.absolute(), loaded.id, kinds, sensors, units, hindsight)
    if output is None:
        (scored,) = workers.map(scorer.score, [recordings[0].absolute()])
        sys.stdout.write(scored.csv)
        for note in scored.notes:
            complain(f"{recordings[0]}: {note}")
        return
    failed = False
    for outcome in scorer.score_into(output, recordings, workers):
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
