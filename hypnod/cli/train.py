"""`hypnod train` and `hypnod evaluate`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hypnod.cli import app, complain
from hypnod.cli._scorings import (
    CodesOption,
    ColumnOption,
    EpochOption,
    SubjectOption,
    TimesOption,
    scored_recordings,
)
from hypnod.cli.options import (
    JobsOption,
    SchedulerOption,
    SensorOption,
    UnitOption,
    parse_sensors,
    parse_units,
)
from hypnod.errors import HypnodError
from hypnod.extras import import_extra

if TYPE_CHECKING:
    from hypnod.training.data.background import Background
    from hypnod.training.data.datasets import ScoredRecording
    from hypnod.training.data.examples import Example, Measuring
    from hypnod.training.fit.recipe import Recipe
    from hypnod.workers import Workers

Data = Annotated[
    list[str],
    typer.Argument(metavar="DATA...", help="Scored recordings, folders, or physionet:NAME."),
]
Labels = Annotated[
    Literal["aasm", "rk"], typer.Option(help="Five stages, or six with R&K's stages 3 and 4 apart.")
]
Features = Annotated[
    Literal["standard", "thesis"],
    typer.Option(help="thesis: tsfresh's wide set, as 30 principal components a view. Slow."),
]
ImputerOption = Annotated[
    Literal["macf", "rmae"], typer.Option("--imputer", help="What fills in a missing view.")
]
Gamma = Annotated[
    float | None,
    typer.Option(min=0, max=1e6, help="The weight of the downstream loss.  [default: chosen]"),
]
Teacher = Annotated[
    bool, typer.Option("--teacher", help="Distil YASA into the EEG view (the teacher extra).")
]
Pretrained = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="Distil RobustSleepNet's weights, or reuse the `shipped` network."
    ),
]
TaughtBeats = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Nights of beats with model-labelled stages of sleep (.npz)."),
]
Days = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="Whole days of beats (.npz), which show the heart awake."),
]
Awake = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="EEG recordings of people who were awake throughout."),
]
Hypnograms = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Further scorings, without signals, that show how nights go."),
]
Effort = Annotated[float, typer.Option(min=0.01, max=100, help="Scales the length of training.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="The same seed gives the same model.")]


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on stderr, and the call that advances it."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)
        bar.update(task, completed=total)


def measured(
    recordings: Sequence["ScoredRecording"], measuring: "Measuring", workers: "Workers"
) -> list["Example"]:
    """The features of each recording that can be read. The others are reported on stderr."""
    from hypnod.training.data.examples import load_examples

    subjects = len({recording.subject for recording in recordings})
    title = f"Features (recordings: {len(recordings)}, subjects: {subjects})"
    with progress(title, len(recordings)) as step:
        examples = load_examples(recordings, measuring, workers, on_done=step, on_error=complain)
    if not examples:
        raise HypnodError("none of the recordings could be read")
    return examples


def _background(
    recipe: "Recipe",
    hypnograms: Path | None,
    beats: Path | None,
    days: list[Path] | None,
    awake: list[Path] | None,
    codes: str | None,
    epoch_s: float | None,
) -> "Background":
    _need_train_extra()
    from hypnod.training.data.background import Background
    from hypnod.training.data.hypnograms import read_hypnograms

    return Background.read(
        recipe, read_hypnograms(hypnograms, codes, epoch_s), beats, days or (), awake or ()
    )


def _need_train_extra() -> None:
    for module in "torch", "tsfresh":
        import_extra(module, "train", "training")


@app.command()
def train(
    data: Data,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The bundle.")],
    name: Annotated[str, typer.Option(help="Shown in every stage message.")] = "custom",
    labels: Labels = "aasm",
    features: Features = "standard",
    imputer: ImputerOption = "macf",
    gamma: Gamma = None,
    teacher: Teacher = False,
    pretrained: Pretrained = None,
    taught_beats: TaughtBeats = None,
    days: Days = None,
    awake: Awake = None,
    hypnograms: Hypnograms = None,
    effort: Effort = 1.0,
    seed: Seed = 0,
    subject: SubjectOption = None,
    codes: CodesOption = None,
    epoch_seconds: EpochOption = None,
    column: ColumnOption = None,
    times: TimesOption = None,
    sensor: SensorOption = None,
    unit: UnitOption = None,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
) -> None:
    """Train a model bundle on scored recordings."""
    _need_train_extra()
    from hypnod.models.bundle import load_model, save_model
    from hypnod.training.data.examples import Measuring
    from hypnod.training.fit import train as training
    from hypnod.training.fit.recipe import Recipe
    from hypnod.workers import Workers

    recipe = Recipe(name, labels, features, imputer, gamma, teacher, pretrained, effort, seed)
    measuring = Measuring.for_training(recipe, parse_sensors(sensor), parse_units(unit))
    workers = Workers(jobs, scheduler)
    background = _background(recipe, hypnograms, taught_beats, days, awake, codes, epoch_seconds)
    recordings, failed = scored_recordings(data, subject, codes, epoch_seconds, column, times)
    output.mkdir(parents=True, exist_ok=True)
    examples = measured(recordings, measuring, workers)
    with progress("Training", training.steps_of(recipe)) as step:
        save_model(training.train(examples, recipe, background, step), output)
    model = load_model(output)
    print(f"Wrote {model.id} to {output}, for the views {', '.join(model.views)}.")
    if failed or len(examples) < len(recordings):
        raise typer.Exit(1)


@app.command()
def evaluate(
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="For JSON, plots and fold bundles."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Test this bundle, or `shipped`, and train nothing."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    folds: Annotated[int, typer.Option(min=2, help="At most one a subject.")] = 5,
    compare: Annotated[bool, typer.Option(help="Also try the other ways to impute.")] = True,
    skip_epochs: Annotated[
        int, typer.Option(min=0, help="Leave each recording's first epochs out of the figures.")
    ] = 0,
    labels: Labels = "aasm",
    features: Features = "standard",
    imputer: ImputerOption = "macf",
    gamma: Gamma = None,
    teacher: Teacher = False,
    pretrained: Pretrained = None,
    taught_beats: TaughtBeats = None,
    days: Days = None,
    awake: Awake = None,
    hypnograms: Hypnograms = None,
    effort: Effort = 1.0,
    seed: Seed = 0,
    subject: SubjectOption = None,
    codes: CodesOption = None,
    epoch_seconds: EpochOption = None,
    column: ColumnOption = None,
    times: TimesOption = None,
    sensor: SensorOption = None,
    unit: UnitOption = None,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
) -> None:
    """Measure accuracy on unseen subjects, for every set of views."""
    from rich.console import Console

    from hypnod.models.bundle import load_model
    from hypnod.training.data.examples import Measuring
    from hypnod.training.evaluation import presentation as report
    from hypnod.training.evaluation.evaluate import Experiment, cross_validate, evaluate_model
    from hypnod.training.fit.recipe import Recipe
    from hypnod.workers import Workers

    recipe = Recipe("fold", labels, features, imputer, gamma, teacher, pretrained, effort, seed)
    if model and (recipe != Recipe("fold") or hypnograms or taught_beats or days or awake):
        raise HypnodError("--model tests a finished bundle, so it takes no training options")
    bundle = load_model(None if model == "shipped" else Path(model)) if model else None
    reading = parse_sensors(sensor), parse_units(unit)
    measuring = (
        Measuring.for_model(bundle, *reading)
        if bundle
        else Measuring.for_training(recipe, *reading)
    )
    workers = Workers(jobs, scheduler)
    background = (
        None
        if bundle
        else _background(recipe, hypnograms, taught_beats, days, awake, codes, epoch_seconds)
    )
    recordings, failed = scored_recordings(data, subject, codes, epoch_seconds, column, times)
    if output:
        output.mkdir(parents=True, exist_ok=True)
    examples = measured(recordings, measuring, workers)
    if bundle:
        evaluation = evaluate_model(bundle, examples, skip_epochs)
    else:
        assert background
        with progress("Folds", folds) as step:
            experiment = Experiment(examples, recipe, background, folds, compare, skip_epochs)
            evaluation = cross_validate(experiment, workers, step)
    if evaluation.seen_subjects:
        complain(
            f"the model was trained on {evaluation.seen_subjects} of these subjects,"
            " so the figures are not its accuracy on new people"
        )
    for view in evaluation.partial_views:
        complain(
            f"some folds had too little {view} to learn from, so the rows with {view}"
            " leave out their subjects"
        )
    if output:
        report.write_evaluation(evaluation, output)
    if as_json:
        print(report.as_json(evaluation))
    else:
        console = Console()
        Console(width=max(console.width, 400)).print(*report.tables(evaluation))
    if failed or len(examples) < len(recordings):
        raise typer.Exit(1)
