"""How well the quality check and the beat detector do on real recordings.

Run as `python -m benchmarks.quality`. The rules were adjusted window by window on every second
subject and BIDMC's odd records ("tuned"). The rest are "others".
"""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import wfdb

from benchmarks.faults import FAULTS, HARMLESS
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.sensors.kinds import KINDS, VIEWS
from hypnod.sensors.quality import check, pool, settled
from hypnod.sensors.signals import Window
from hypnod.terms import EPOCH_S
from hypnod.training.data.subjects import subject_of

DATA = Path(os.environ.get("HYPNOD_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
DATABASES = ("slpdb-excerpts", "ucddb-wake-deep")
OUTSIDE_NIGHT = "ucddb-night"
OTHER_EQUIPMENT = (
    "psg-ipa/SN5_sample.edf",
    "wfdb-python/100.hea",
    "wfdb-python/03700181.hea",
    "wfdb-python/mixedsignals.hea",
    "wfdb-python/multi-segment/s25047/s25047-2704-05-04-10-44.hea",
    "wfdb-python/a103l.hea",
    "wfdb-python/v102s.hea",
)
GROUPS = ("tuned", "others")
INJECTED_WINDOWS = 300
# The tolerance of ANSI/AAMI EC57.
BEAT_TOLERANCE_S = 0.15
HOLE_S = 5


@dataclass(frozen=True)
class Example:
    database: str
    subject: str
    note: tuple[str, ...]
    """The scorer's stage, then event codes."""
    window: Window
    state: str
    typical: bool
    reference_s: np.ndarray | None
    found_s: np.ndarray | None


def examples_of(path):
    notes = {}
    if path.with_suffix(".st").exists():
        scored = wfdb.read_annotations(path.with_suffix(".st"))
        notes = {
            int(sample // (EPOCH_S * scored.fs)): tuple(note.strip("\0").split())
            for sample, note in zip(scored.sample, scored.aux_note, strict=True)
        }
    levels = defaultdict(float)
    beats_path = path.with_suffix(".ecg")
    beats = wfdb.read_annotations(beats_path) if beats_path.exists() else None
    numbered = [
        (epoch.number, window)
        for epoch in epochs_of(open_recording(path))
        for window in epoch.windows
        if np.isfinite(window.samples).mean() > 0.5
    ]
    for (number, window), checked in zip(numbered, check([w for _, w in numbered]), strict=True):
        is_ecg = window.sensor.kind == "ecg" and beats is not None
        checked = settled(levels[window.sensor], checked)
        levels[window.sensor], typical = pool(levels[window.sensor], checked)
        yield Example(
            path.parent.name,
            subject_of(path),
            notes.get(number, ("?",)),
            window,
            checked.state,
            typical,
            within(beats.sample / beats.fs, number) if is_ecg else None,
            checked.series if is_ecg else None,
        )


def within(times_s, epoch):
    times_s = times_s - epoch * EPOCH_S
    return times_s[(times_s >= 0) & (times_s < EPOCH_S)]


def beat_counts(reference_s, found_s):
    """Matched, reference and found beats. A rejected window's beats are all missed."""
    if np.diff([0, *reference_s, EPOCH_S]).max() > HOLE_S:
        return np.zeros(3)
    if found_s is None:
        return np.array([0, len(reference_s), 0])
    distances_s = np.abs(reference_s[:, None] - found_s)
    matched = set(distances_s.argmin(axis=1)[distances_s.min(axis=1) < BEAT_TOLERANCE_S])
    return np.array([len(matched), len(reference_s), len(found_s)])


def f1(counts):
    matched, reference, found = np.sum(counts, axis=0)
    return 2 * matched / (reference + found)


def disconnected(example):
    """An electrical lead that holds one value for over a third of the window."""
    window = example.window
    commonest = np.unique(window.samples, return_counts=True)[1].max()
    return KINDS[window.sensor.kind].unit.endswith("V") and commonest > len(window.samples) / 3


def percent(flags):
    return f"{100 * np.mean(flags):.1f}% of {len(flags)}" if flags else "-"


def row(*cells):
    print("| " + " | ".join(cells) + " |")


def report_clean(groups):
    print("\nWindows rejected as recorded")
    kinds = {
        "all": lambda note: True,
        "wake": lambda note: note[0] in ("W", "MT"),
        "N1, N2": lambda note: note[0] in ("1", "2"),
        "N3": lambda note: note[0] in ("3", "4"),
        "R": lambda note: note[0] == "R",
        "apnoea": lambda note: bool({"OA", "X", "CA", "CAA"} & set(note)),
    }
    row("data", "kind", "subjects", "typical", *kinds)
    cells = defaultdict(list)
    for group, examples in groups.items():
        for example in examples:
            if not disconnected(example):
                cells[example.database, example.window.sensor.kind, group].append(example)
    for key, examples in sorted(cells.items()):
        shares = (
            percent([example.state != "ok" for example in examples if wanted(example.note)])
            for wanted in kinds.values()
        )
        row(*key, percent([example.typical for example in examples]), *shares)


def report_injected(groups):
    rng = np.random.default_rng(0)
    print("\nRejected after injection (and called by the expected name)")
    row("state", "form", "view", *GROUPS)
    pooled = defaultdict(list)
    for view in VIEWS:
        clean = {}
        for group, examples in groups.items():
            usable = [
                e.window for e in examples if e.state == "ok" and e.window.sensor.kind == view
            ]
            clean[group] = [usable[i] for i in rng.permutation(len(usable))[:INJECTED_WINDOWS]]
        for fault in (fault for fault in FAULTS + HARMLESS if view in fault.views):
            cells = []
            for group in GROUPS:
                spoiled = [fault.inject(window, rng) for window in clean[group]]
                states = np.array([checked.state for checked in check(spoiled)])
                pooled[fault.state, group].extend(states != "ok")
                cells.append(
                    f"{np.mean(states != 'ok'):.1%} ({np.mean(states == fault.state):.1%})"
                )
            row(fault.state, fault.form, view, *cells)
    for state in dict.fromkeys(state for state, _ in pooled):
        row(state, "all forms", "", *(percent(pooled[state, group]) for group in GROUPS))


def report_beats(groups):
    print("\nBeat F1")
    for group, examples in groups.items():
        counts = defaultdict(list)
        for example in examples:
            if example.reference_s is not None:
                counts[example.subject].append(beat_counts(example.reference_s, example.found_s))
        totals = [np.sum(each, axis=0) for each in counts.values()]
        row(group, f"{f1(totals):.4f}", f"worst subject {min(map(f1, counts.values())):.4f}")


def report_other_equipment():
    print("\nOther equipment")
    for name in OTHER_EQUIPMENT:
        states = defaultdict(Counter)
        for epoch in epochs_of(open_recording(DATA / "formats" / name)):
            for window, checked in zip(epoch.windows, check(epoch.windows), strict=True):
                states[window.sensor.name][checked.state] += 1
        row(name, *(f"{sensor}: {dict(counts)}" for sensor, counts in states.items()))


def main():
    groups = {group: [] for group in GROUPS}
    paths = [path for name in DATABASES for path in sorted((DATA / name).glob("*.hea"))]
    subjects = sorted(set(map(subject_of, paths)))
    for path in paths:
        groups[GROUPS[subjects.index(subject_of(path)) % 2]].extend(examples_of(path))
    intensive_care = {group: [] for group in GROUPS}
    for path in sorted((DATA / "bidmc").glob("*.hea")):
        intensive_care[GROUPS[1 - int(path.stem[5:]) % 2]].extend(examples_of(path))
    night = [each for path in (DATA / OUTSIDE_NIGHT).glob("*.hea") for each in examples_of(path)]
    report_clean({g: groups[g] + intensive_care[g] for g in GROUPS} | {"outside": night})
    report_injected(groups)
    report_beats(groups)
    report_other_equipment()


if __name__ == "__main__":
    main()
