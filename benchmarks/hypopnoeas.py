"""Breathing events against slpdb's codes, on the excerpts that have an oximeter.

    python -m benchmarks.hypopnoeas

If psgscoring is installed (`pip install psgscoring`), it scores the same signals. slpdb's codes
mark epochs and not seconds, so both are compared by the epoch, and by each excerpt's count.
"""

from collections import Counter
from importlib.util import find_spec

import numpy as np

import hypnod
from benchmarks.excerpts import DATA
from benchmarks.output import table
from hypnod.formats import wfdb
from hypnod.terms import EPOCH_S

CODES = {"hypopnoea": {"H", "HA"}, "breathing_pause": {"OA", "X", "CA", "CAA"}}
KINDS = {"hypopnoeas": ["hypopnoea"], "apnoeas": ["breathing_pause"], "either": list(CODES)}


def scored_events(recording):
    """The epoch and kind of each code."""
    found = wfdb.read_annotations(recording.path.with_suffix(".st").read_bytes())
    rate_hz = wfdb.frame_rate_hz(recording.path)
    return [
        (int(sample // (EPOCH_S * rate_hz)), kind)
        for sample, note in found.notes
        for code in note.split()[1:]
        for kind, codes in CODES.items()
        if code in codes
    ]


def hypnod_events(recording):
    events = hypnod.stage(recording, use=["resp", "spo2"]).night.events
    return [(event.start_s, event.duration_s, event.kind) for event in events]


def psgscoring_events(recording):
    """With its default AASM profile, and the scorer's stages."""
    import mne
    import psgscoring

    sensors = [sensor for sensor in recording.sensors if sensor.kind in ("resp", "spo2")]
    blocks = list(recording.blocks(use=["resp", "spo2"]))
    rows = [np.concatenate([b.samples for b in blocks if b.sensor == s]) for s in sensors]
    names = [sensor.name for sensor in sensors]
    raw = mne.io.RawArray(rows, mne.create_info(names, sensors[0].rate_hz), verbose="error")
    channels = {"flow": next(s.name for s in sensors if s.kind == "resp")}
    channels["spo2"] = next(s.name for s in sensors if s.kind == "spo2")
    for role, word in (("thorax", "chest"), ("abdomen", "abd")):
        if belts := [name for name in names if word in name.lower()]:
            channels[role] = belts[0]
    labels = hypnod.read_scoring(recording.path.with_suffix(".st")).labels
    stages = [{"N4": "N3", None: "W"}.get(label, label) for label in labels]
    result = psgscoring.run_pneumo_analysis(raw, stages, channel_map=channels)
    return [
        (e["onset_s"], e["duration_s"], "hypopnoea" if "hypop" in e["type"] else "breathing_pause")
        for e in result["respiratory"].get("events", [])
    ]


def compared(excerpts, found, kinds):
    """An event matches a code in any epoch that it touches."""
    tally, counts = Counter(), []
    for (_, scored), events in zip(excerpts, found, strict=True):
        coded = [epoch for epoch, kind in scored if kind in kinds]
        spans = [
            range(int(start_s // EPOCH_S), int((start_s + duration_s) // EPOCH_S) + 1)
            for start_s, duration_s, kind in events
            if kind in kinds
        ]
        tally["recalled"] += sum(any(epoch in span for span in spans) for epoch in coded)
        tally["confirmed"] += sum(any(epoch in span for epoch in coded) for span in spans)
        counts.append((len(coded), len(spans)))
    coded, detected = np.array(counts).T
    return [
        str(coded.sum()),
        str(detected.sum()),
        tally["recalled"] / coded.sum(),
        tally["confirmed"] / max(detected.sum(), 1),
        np.corrcoef(coded, detected)[0, 1],
    ]


def main():
    recordings = map(hypnod.read_recording, sorted((DATA / "slpdb-excerpts").glob("*.hea")))
    with_oximeter = [each for each in recordings if any(s.kind == "spo2" for s in each.sensors)]
    excerpts = [(recording, scored_events(recording)) for recording in with_oximeter]
    programs = {"hypnod": hypnod_events}
    if find_spec("psgscoring"):
        programs["psgscoring"] = psgscoring_events
    rows = []
    for name, events_of in programs.items():
        found = [events_of(recording) for recording in with_oximeter]
        rows += [[name, what, *compared(excerpts, found, kinds)] for what, kinds in KINDS.items()]
    headings = ["coded", "found", "sensitivity", "precision", "r of counts"]
    table([f"{len(excerpts)} excerpts", "events", *headings], rows, digits=2)


if __name__ == "__main__":
    main()
