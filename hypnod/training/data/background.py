"""What training learns from beside the scored recordings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hypnod.formats.recordings import read_header
from hypnod.models.bundle import load_model
from hypnod.models.multiview.layers import Initial
from hypnod.sensors.kinds import BEAT_KIND
from hypnod.terms import EPOCH_S, STAGES
from hypnod.training.data.beats import TaughtNight, read_taught
from hypnod.training.data.datasets import ScoredRecording, find_recordings
from hypnod.training.data.days import Day, read_days, subject_of_unscored
from hypnod.training.data.examples import Example, Measuring, load_examples
from hypnod.training.data.hypnograms import Hypnogram
from hypnod.training.fit.pretrained import read_networks
from hypnod.training.fit.recipe import Recipe


@dataclass(frozen=True)
class Background:
    hypnograms: Sequence[Hypnogram] = ()
    """Scorings without signals, from which the stages' shares and transitions are learnt."""
    taught: Sequence[TaughtNight] = ()
    networks: Initial = field(default_factory=dict)
    """What the spectral network starts from."""
    subjects: tuple[str, ...] = ()
    """The digests of the subjects that the shipped network was trained on, if it is used."""
    days: Sequence[Day] = ()
    awake: Sequence[Example] = ()
    """Recordings of people who were awake throughout."""

    @classmethod
    def read(
        cls,
        recipe: Recipe,
        hypnograms: Sequence[Hypnogram],
        beats: Path | None,
        days: Sequence[Path] = (),
        awake: Sequence[Path] = (),
    ) -> "Background":
        measuring = Measuring.for_training(recipe)
        heart = measuring.features[BEAT_KIND]
        background = cls(
            hypnograms,
            read_taught(beats, heart) if beats else [],
            days=[day for folder in days for day in read_days(folder, heart)],
            awake=_read_awake(awake, measuring) if awake else [],
        )
        if recipe.pretrained == "shipped":
            shipped = load_model()
            networks = (shipped.weights / "spectral").own()
            return replace(background, networks=networks, subjects=shipped.settings.subjects)
        networks = read_networks(Path(recipe.pretrained)) if recipe.pretrained else {}
        return replace(background, networks=networks)

    def without_fold(self, fold: int, folds: int) -> "Background":
        """Each day and waking recording is left out of one fold, so that it can test that fold."""
        return replace(
            self,
            days=[each for at, each in enumerate(self.days) if at % folds != fold],
            awake=[each for at, each in enumerate(self.awake) if at % folds != fold],
        )


def _read_awake(folders: Sequence[Path], measuring: Measuring) -> list[Example]:
    recordings = []
    for path in find_recordings([str(folder) for folder in folders]):
        epochs = int(read_header(path).duration_s // EPOCH_S)
        recordings.append(ScoredRecording(path, subject_of_unscored(path), STAGES[:1] * epochs))
    return load_examples(recordings, replace(measuring, keep_series=False))
