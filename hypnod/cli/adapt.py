"""`hypnod adapt` and `hypnod choose`, which both learn from a site's own scored recordings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from hypnod.cli import app, complain, options
from hypnod.cli._scorings import (
    CodesOption,
    ColumnOption,
    EpochOption,
    SubjectOption,
    TimesOption,
    scored_recordings,
)
from hypnod.cli.train import Data, measured, progress
from hypnod.errors import HypnodError
from hypnod.terms import STAGES

if TYPE_CHECKING:
    from hypnod.models.model import Model
    from hypnod.training.data.datasets import ScoredRecording


class _ListsAfterOptions(TyperCommand):
    """Reads `--scored a b` as `--scored a --scored b`, so that shell patterns work."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-"):
                option = word.partition("=")[0]
            elif option in ("--scored", "--unscored") and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


@app.command(cls=_ListsAfterOptions)
def adapt(
    scored: Annotated[
        list[str],
        typer.Option(metavar="DATA...", help="Scored or reviewed files, folders or a state_dir."),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The new bundle.")],
    unscored: Annotated[
        list[str] | None,
        typer.Option(metavar="DATA...", help="Recordings whose scorings, if any, are not read."),
    ] = None,
    use: options.UseOption = None,
    model: options.ModelOption = None,
    subject: SubjectOption = None,
    codes: CodesOption = None,
    epoch_seconds: EpochOption = None,
    column: ColumnOption = None,
    times: TimesOption = None,
    sensor: options.SensorOption = None,
    unit: options.UnitOption = None,
    jobs: options.JobsOption = 1,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Fit a model to a site, from a few scored and many unscored nights."""
    reading = options.parse_sensors(sensor), options.parse_units(unit)
    kinds = options.parse_use(use)

    from hypnod.training.data.stored_reviews import is_store, stored_reviews

    stores = [name for name in scored if is_store(Path(name))]
    labelled: list[ScoredRecording] = []
    failed = False
    if files := [name for name in scored if name not in stores]:
        labelled, failed = scored_recordings(
            files, subject, codes, epoch_seconds, column, times, part_reviewed=True
        )
    labelled += [each for name in stores for each in stored_reviews(Path(name), subject)]
    others, unreadable = _unscored(unscored or [], subject, labelled)

    from hypnod.models.bundle import load_model, save_model
    from hypnod.sensors.kinds import KINDS
    from hypnod.training.data.examples import Measuring
    from hypnod.training.fit import adapt as adapting
    from hypnod.training.fit.site import stage_site
    from hypnod.workers import Workers

    start = load_model(model)
    output.mkdir(parents=True, exist_ok=True)
    recordings = labelled + others
    measuring = Measuring.for_model(start, *reading)
    wanted = {KINDS[kind].view for kind in kinds}
    if not (features := {v: each for v, each in measuring.features.items() if v in wanted}):
        raise HypnodError(f"--use {use}: the model has only the views {', '.join(start.views)}")
    examples = measured(recordings, replace(measuring, features=features), Workers(jobs, scheduler))
    _note_known_subjects(start, labelled, "it has less to gain than from new people")
    with progress("Adapting", len(examples) + adapting.FOLDS + 1) as step:
        site = stage_site(start, examples, step, {s.path for s in labelled if s.part_reviewed})
        result = adapting.adapt(start, site, {example.subject for example in examples}, step)
    save_model(result.model, output)
    print(f"{result.scored_epochs} scored and {result.unscored_epochs} unscored epochs.")
    if hard := (site.classes[site.reviewed] >= 0).sum():
        print(f"{hard} of the scored were picked by a review as hard, so kappa is low on them.")
    print(f"Held out by {result.split}, each of {result.folds} parts in turn:")
    for when, agreement in ("before", result.before), ("after", result.after):
        print(f"  {when:6}  kappa {agreement.kappa:.3f}  accuracy {agreement.accuracy:.3f}")
    if result.gained:
        print(f"Wrote {load_model(output).id}, fitted to all the parts, to {output}.")
        newest = result.model.settings.adaptations[-1]
        print(
            f"Its corrections apply while a bed has {' + '.join(newest.views)}."
            " For beds with fewer sensors, adapt it again with --use."
        )
        present = start.stages_of_classes[site.classes[site.classes >= 0]].sum(0)
        if absent := [stage for stage, seen in zip(STAGES, present, strict=True) if not seen]:
            complain(
                f"the scorings have no {' or '.join(absent)}, so the model may say it too seldom"
            )
        if result.split != "subject":
            complain(
                "the scorings are of one subject, and the gain was measured within them:"
                " it may not carry over to the rest of the night, or to other people"
            )
        if _ever_reliable(start) and not _ever_reliable(result.model):
            complain("its confident stages were too often wrong here, so none will be `reliable`")
    else:
        print(
            f"No gain that holds up, so no change was made: {output} has the starting model,"
            " unchanged. More scored epochs, with more stages, may bring one."
        )
    if failed or unreadable or len(examples) < len(recordings):
        raise typer.Exit(1)


@app.command()
def choose(
    data: Data,
    count: Annotated[
        int, typer.Option("-k", "--count", metavar="K", min=1, help="The most sensors to attach.")
    ],
    model: options.ModelOption = None,
    subject: SubjectOption = None,
    codes: CodesOption = None,
    epoch_seconds: EpochOption = None,
    column: ColumnOption = None,
    times: TimesOption = None,
    sensor: options.SensorOption = None,
    unit: options.UnitOption = None,
    jobs: options.JobsOption = 1,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Find which K sensors to attach, from scored recordings that have more."""
    reading = options.parse_sensors(sensor), options.parse_units(unit)
    recordings, failed = scored_recordings(data, subject, codes, epoch_seconds, column, times)

    from hypnod.models.bundle import load_model
    from hypnod.reports.inspection import aligned
    from hypnod.training.data.examples import Measuring
    from hypnod.training.evaluation import choose as choosing
    from hypnod.workers import Workers

    bundle = load_model(model)
    examples = measured(recordings, Measuring.for_model(bundle, *reading), Workers(jobs, scheduler))
    _note_known_subjects(bundle, recordings, "its kappa on new people will be lower")
    candidates, rare = choosing.candidates_of(examples, bundle.views)
    if rare:
        complain(
            f"in under {choosing.LEAST_SHARE:.0%} of the recordings, so not compared by name:"
            f" {', '.join(rare)}"
        )
    with progress("Searching", 2 * len(candidates)) as step:
        best, trials = choosing.choose(bundle, examples, candidates, count, step)
    rows = [(f"{t.kappa:6.3f}", f"{t.staged_share:6.0%}", " + ".join(t.sensors)) for t in trials]
    print(*aligned([(" kappa", "staged", "sensors"), *rows]), sep="\n")
    print(f"\nAttach {' + '.join(best.sensors)} (kappa {best.kappa:.3f}).")
    if len(best.sensors) < min(count, len(candidates)):
        print(
            f"No further sensor added over {choosing.LEAST_GAIN}; one may still serve as a spare."
        )
    if failed or len(examples) < len(recordings):
        raise typer.Exit(1)


def _unscored(
    data: Sequence[str], pattern: str | None, scored: Sequence["ScoredRecording"]
) -> tuple[list["ScoredRecording"], bool]:
    """The recordings that are not among the scored, and whether a bad one was left out."""
    from hypnod.formats.recordings import read_header
    from hypnod.sensors.windowing import whole_epochs
    from hypnod.training.data.datasets import ScoredRecording, find_recordings
    from hypnod.training.data.subjects import subject_of

    taken = {recording.path.resolve() for recording in scored}
    paths = [path for path in find_recordings(data) if path.resolve() not in taken] if data else []
    found = []
    for path in paths:
        subject = subject_of(path, pattern)
        try:
            labels = (None,) * whole_epochs(read_header(path).duration_s)
        except HypnodError as error:
            complain(error)
        else:
            found.append(ScoredRecording(path, subject, labels))
    return found, len(found) < len(paths)


def _ever_reliable(model: "Model") -> bool:
    return any(each.reliable_from for each in model.settings.calibration.values())


def _note_known_subjects(model: "Model", scored: Sequence["ScoredRecording"], so: str) -> None:
    from hypnod.training.data.folds import subject_digest

    if seen := {subject_digest(each.subject) for each in scored} & set(model.settings.subjects):
        complain(f"the model was trained on {len(seen)} of these subjects, so {so}")
