"""The nights in a daemon's store that were recorded and reviewed, as scored recordings."""

from pathlib import Path

from hypnod.errors import HypnodError
from hypnod.formats.recordings import read_header
from hypnod.sensors.windowing import whole_epochs
from hypnod.store.answers import read_answers
from hypnod.store.database import FILE_NAME
from hypnod.store.nights import open_store, recording_path
from hypnod.training.data.datasets import ScoredRecording
from hypnod.training.data.subjects import subject_of


def is_store(path: Path) -> bool:
    return (path / FILE_NAME).is_file()


def stored_reviews(state_dir: Path, subject_pattern: str | None) -> list[ScoredRecording]:
    """Simulated nights are left out."""
    found = []
    with open_store(state_dir) as store:
        for night in store.nights():
            path = recording_path(state_dir.absolute(), night.id)
            answers = read_answers(store, {night.id: 0})
            if night.simulated or not (answers.checks and path.is_file()):
                continue
            labels = answers.by_people(whole_epochs(read_header(path).duration_s))
            staged = {message.epoch for message in store.stages(night.id) if message.stage}
            in_part = any(label is None and n in staged for n, label in enumerate(labels))
            found.append(ScoredRecording(path, subject_of(path, subject_pattern), labels, in_part))
    if not found:
        raise HypnodError(f"no night in {state_dir} has both a recording and a review")
    return found
