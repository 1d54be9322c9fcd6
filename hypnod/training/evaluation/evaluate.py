"""How well models stage people they have not seen, with every set of views."""

import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from hypnod.atomic import write_atomically
from hypnod.config.selection import SelectionSettings
from hypnod.errors import HypnodError, option
from hypnod.models.bundle import bundle_files
from hypnod.models.calibration import subset_name
from hypnod.models.model import Model
from hypnod.pipeline.hindsight import in_hindsight
from hypnod.pipeline.stager import Stager
from hypnod.sensors.kinds import KINDS, VIEWS
from hypnod.terms import Label
from hypnod.training.data.caching import cache_folder, code_digest
from hypnod.training.data.examples import Example, Mask, class_numbers
from hypnod.training.data.folds import deal_subjects, subject_digest
from hypnod.training.evaluation.metrics import Epochs, Scores, epochs_of, score
from hypnod.training.evaluation.restaging import only, restage, with_dropouts
from hypnod.training.fit.recipe import Recipe
from hypnod.workers import SERIAL, Workers

if TYPE_CHECKING:
    from hypnod.training.data.background import Background

DROPOUT = "dropout"

# By method, scenario and the example's index.
Outputs = dict[tuple[str, str, int], Epochs]


@dataclass(frozen=True)
class Row:
    data: str
    """The folder that the recordings are in."""
    views: str
    method: str
    scores: Scores


@dataclass(frozen=True)
class Evaluation:
    method: str
    """The model's own method. Rows with another method are baselines."""
    classes: tuple[Label, ...]
    rows: list[Row]
    folds: int
    """Zero for a finished bundle."""
    seen_subjects: int = 0
    """The number of these subjects that the model was trained on.

    With any, figures are not held-out.
    """
    fold_bundles: list[dict[str, bytes]] = field(default_factory=list)

    @property
    def partial_views(self) -> list[str]:
        """The views that only some of the folds' models have."""
        each = [json.loads(files["model.json"])["model"]["encoders"] for files in self.fold_bundles]
        return [view for view in VIEWS if 0 < sum(view in own for own in each) < len(each)]


def method_name(imputer: str) -> str:
    return f"{imputer.upper()} + DSL"


def evaluate_model(model: Model, examples: Sequence[Example], skip_epochs: int = 0) -> Evaluation:
    """The first `skip_epochs` of each recording are staged, but count in no figure."""
    method, classes = method_name(model.settings.imputer), model.settings.classes
    outputs = dict(_stage(method, model, enumerate(examples), skip_epochs))
    seen = {subject_digest(example.subject) for example in examples} & set(model.settings.subjects)
    return Evaluation(method, classes, _rows(outputs, examples, classes), 0, len(seen))


@dataclass(frozen=True)
class Experiment:
    examples: Sequence[Example]
    recipe: Recipe
    background: "Background"
    folds: int = 5
    compare: bool = True
    skip_epochs: int = 0


def cross_validate(
    experiment: Experiment,
    workers: Workers = SERIAL,
    on_fold: Callable[[], object] = lambda: None,
) -> Evaluation:
    """Finished folds are cached, so that an interrupted run goes on where it was."""
    examples, recipe = experiment.examples, experiment.recipe
    folds = min(experiment.folds, len({example.subject for example in examples}))
    if folds < 2:
        raise HypnodError(
            "folds by subject need at least two subjects, and these recordings are of one:"
            f" tell subjects apart with {option('subject')}, or test a finished bundle with"
            f" {option('model')}"
        )
    key = _key(experiment)
    files = [cache_folder("folds") / f"{key}-{fold}.npz" for fold in range(folds)]
    wanted = [fold for fold, file in enumerate(files) if not file.exists()]
    for at, result in workers.as_finished(partial(_run_fold, experiment=experiment), wanted):
        if isinstance(result, HypnodError):
            raise HypnodError(f"fold {wanted[at] + 1}: {result}")
        write_atomically(files[wanted[at]], result)
        on_fold()
    outputs: Outputs = {}
    bundles = []
    for file in files:
        with np.load(file, allow_pickle=False) as stored:
            for place, (method, views, index) in enumerate(stored["keys"].tolist()):
                outputs[method, views, int(index)] = stored[f"arr_{place}"]
            bundles.append({name: stored[name].tobytes() for name in stored["bundle"].tolist()})
    rows = _rows(outputs, examples, recipe.classes)
    seen = {subject_digest(each.subject) for each in examples} & {*experiment.background.subjects}
    return Evaluation(method_name(recipe.imputer), recipe.classes, rows, folds, len(seen), bundles)


def _key(experiment: Experiment) -> str:
    code = code_digest("models/**/*.py", "pipeline/*.py", "training/**/*.py")
    background = experiment.background
    facts = code, experiment.recipe, background.hypnograms, experiment.folds, experiment.compare
    digest = hashlib.sha256(ascii((*facts, experiment.skip_epochs)).encode())
    taught = (a for night in background.taught for a in (night.track.features, night.if_asleep))
    days = (a for day in background.days for a in (day.track.features, day.classes))
    for array in (*background.networks.values(), *taught, *days):
        digest.update(array.tobytes())
    for example in (*experiment.examples, *background.awake):
        digest.update(ascii((example.path.name, example.subject, example.labels)).encode())
        for track in example.tracks:
            digest.update(
                ascii((track.name, track.view, track.states)).encode() + track.features.tobytes()
            )
    return digest.hexdigest()


def _run_fold(fold: int, experiment: Experiment) -> bytes:
    # Only here is torch needed: a finished bundle is tested without it.
    from hypnod.training.evaluation.baselines import rivals
    from hypnod.training.fit.train import draft, finish

    examples, recipe = experiment.examples, experiment.recipe
    fold_of = deal_subjects(examples, experiment.folds)
    held_out = [(i, each) for i, each in enumerate(examples) if fold_of[each.subject] == fold]
    drafted = draft(
        [each for each in examples if fold_of[each.subject] != fold],
        recipe,
        experiment.background.without_fold(fold, experiment.folds),
    )
    model = finish(drafted)
    outputs = dict(_stage(method_name(recipe.imputer), model, held_out, experiment.skip_epochs))
    if experiment.compare and len(model.views) > 1:
        for method, rival in rivals(drafted, model):
            whole = [(index, each) for index, each in held_out if not each.patchy]
            outputs |= _stage(method, rival, whole, experiment.skip_epochs)
    bundle = {
        name: np.frombuffer(content, np.uint8) for name, content in bundle_files(model).items()
    }
    file = io.BytesIO()
    np.savez(
        file,
        *outputs.values(),
        keys=list(outputs),
        bundle=list(bundle),
        allow_pickle=False,
        **bundle,
    )
    return file.getvalue()


def _scenarios(example: Example, model: Model) -> Iterator[tuple[str, Mask]]:
    views = [view for view in model.views if any(track.view == view for track in example.tracks)]
    for size in range(len(views), 0, -1):
        for subset in combinations(views, size):
            yield subset_name(subset), only(example, subset)
    if len(usual := [view for view in views if not KINDS[view].optional]) > 1:
        yield DROPOUT, with_dropouts(example, usual)


def _stage(
    method: str, model: Model, examples: Iterable[tuple[int, Example]], skip_epochs: int
) -> Iterator[tuple[tuple[str, str, int], Epochs]]:
    stager, classes = Stager(model, SelectionSettings()), model.settings.classes
    for index, example in examples:
        truth, tracks = class_numbers(example.labels, classes), example.tracks
        truth[:skip_epochs] = -1
        present = np.array([track.states for track in tracks]) != "missing"
        for scenario, shown in _scenarios(example, model):
            live = restage(stager, example, shown)
            later = in_hindsight(live, model)
            rows = epochs_of(classes, truth, (present & shown).any(0), live, later)
            yield (method, scenario, index), rows
            if scenario == DROPOUT:
                best = tracks[shown.any(1).argmax()].view
                lost = ~shown[[track.view == best for track in tracks]].any(0)
                yield (method, f"{DROPOUT}, {KINDS[best].title} lost", index), rows[lost]


def _rows(outputs: Outputs, examples: Sequence[Example], classes: Sequence[Label]) -> list[Row]:
    if not outputs:
        raise HypnodError("the recordings have none of the views that the model was trained on")
    subjects = sorted({example.subject for example in examples})
    groups: defaultdict[tuple[str, str, str], list[Epochs]] = defaultdict(list)
    for (method, scenario, index), rows in outputs.items():
        example = examples[index]
        rows["subject"] = subjects.index(example.subject)
        groups[example.path.parent.name, scenario, method].append(rows)

    def order(key: tuple[str, str, str]) -> tuple[object, ...]:
        views = [KINDS[name] for name in key[1].split("+") if name in VIEWS]
        optional = any(view.optional for view in views)
        return key[0], optional, -len(views), [view.order for view in views], key[1]

    return [
        Row(*key, score(np.concatenate(groups[key]), classes)) for key in sorted(groups, key=order)
    ]
