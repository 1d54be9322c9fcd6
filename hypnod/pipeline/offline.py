"""A finished recording through the same steps as a live bed."""

from collections.abc import Collection, Iterator
from itertools import islice

from hypnod.errors import HypnodError
from hypnod.pipeline.result import Result
from hypnod.pipeline.stager import Stager
from hypnod.sensors.recordings import Recording
from hypnod.sensors.signals import Epoch
from hypnod.sensors.windowing import epochs_of
from hypnod.terms import VIEWS, View

BATCH_WINDOWS = 256


def batches_of(recording: Recording, use: Collection[View] = VIEWS) -> Iterator[list[Epoch]]:
    epochs = epochs_of(recording, use)
    size = max(1, BATCH_WINDOWS // max(1, len(recording.sensors)))
    while batch := list(islice(epochs, size)):
        yield batch


def stage_recording(
    recording: Recording, stager: Stager, use: Collection[View] = VIEWS
) -> Iterator[Result]:
    known = stager.model.views
    if not any(sensor.view in use and sensor.view in known for sensor in recording.sensors):
        raise HypnodError(
            f"{recording.path}: the model was trained on {', '.join(known)} only,"
            " and no such signal is in use"
        )
    night = stager.new_night()
    for batch in batches_of(recording, use):
        yield from stager.stage([(night, epoch) for epoch in batch])
