"""How often events are false on scored nights.

python -m benchmarks.events DIR/fold-* --night DIR/without-night

An event is false if the scorer says otherwise of the epoch that confirmed it.
"""

from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.excerpts import DATA
from benchmarks.held_out import parser_of, unseen
from benchmarks.output import table
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.pipeline.events import EventDetector
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.kinds import KINDS, kinds_named
from hypnod.sensors.signals import Epoch, Window
from hypnod.store.nights import StoredNight
from hypnod.terms import stage_of
from tests.support.nights import START, stage_message

NIGHT = StoredNight("bed/night", "bed", START)
KINDS_OF_EVENT = ("sleep_onset", "waking", "stage_changed")
FIELDS = ("label", "confidence", "reliable", "typical", "asleep", "views", "sensors")


def events_of(messages):
    detector = EventDetector()
    return [(e.epoch, e.kind, e.stage) for each in messages for e in detector.update(each)]


def count(events, scored):
    counts, standing = Counter(), np.full(len(scored), None)
    for epoch, kind, stage in events:
        if kind == "stage_changed":
            standing[epoch:] = stage
        truth = scored[epoch]
        if truth and kind in KINDS_OF_EVENT and (stage or kind != "stage_changed"):
            right = truth == stage if stage else (truth == "W") == (kind == "waking")
            counts.update({kind: 1, f"false {kind}": not right})
    pairs = zip(standing, scored, strict=True)
    counts["deep in wake"] = sum(said in ("N2", "N3") and truth == "W" for said, truth in pairs)
    return counts


def without_eeg(epoch):
    return Epoch(
        epoch.number,
        tuple(
            Window(w.sensor, np.zeros_like(w.samples)) if KINDS[w.sensor.kind].shows_stages else w
            for w in epoch.windows
        ),
    )


def staged(bundles, night_bundle):
    """A title, a night's messages and its scored stages."""
    cases = {
        "slpdb excerpts": (bundles, "slpdb-excerpts", KINDS, False),
        "the same, EEG lost halfway": (bundles, "slpdb-excerpts", KINDS, True),
        "the same, no EEG": (bundles, "slpdb-excerpts", kinds_named(["ecg", "resp"]), False),
        "whole nights of beats": (bundles, "slpdb-beats", KINDS, False),
        "ucddb-night": ([night_bundle] * bool(night_bundle), "ucddb-night", KINDS, False),
    }
    for title, (models, folder, use, loses) in cases.items():
        for model, recordings in unseen(models, DATA / folder):
            for scored in recordings:
                epochs = list(epochs_of(open_recording(scored.path), use))
                if loses:
                    epochs[len(epochs) // 2 :] = map(without_eeg, epochs[len(epochs) // 2 :])
                messages = [
                    stage_message(NIGHT, r.epoch, r.stage, **{k: getattr(r, k) for k in FIELDS})
                    for r in Monitor(model).analyse(epochs)
                ]
                labels = [*scored.labels, *[None] * len(messages)]
                yield title, messages, [label and stage_of(label) for label in labels]


def report(nights):
    totals = {}
    for title, messages, scored in nights:
        totals.setdefault(title, Counter()).update(count(events_of(messages), scored))
    table(
        ("signals", *(f"false `{kind}`" for kind in KINDS_OF_EVENT), "N2 or N3 in wake"),
        [
            (title, *(f"{n[f'false {k}']} of {n[k]}" for k in KINDS_OF_EVENT), n["deep in wake"])
            for title, n in totals.items()
        ],
    )


def main():
    parser = parser_of(__doc__)
    parser.add_argument("--night", type=Path, help="a bundle that never saw ucddb-night")
    arguments = parser.parse_args()
    report(staged(arguments.bundles, arguments.night))


if __name__ == "__main__":
    main()
