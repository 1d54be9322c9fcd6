"""Live selection against other ways to choose: with a lead that misleads, and with ones that fail.

Each excerpt has one EEG, so the misleading lead is a spoilt copy of it. It is the preferred one,
except where the case says otherwise.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import compress

import numpy as np

from benchmarks.faults import FAULTS
from benchmarks.held_out import confusion, difference, parser_of, unseen
from benchmarks.misleading import FORMS, OTHER_FORMS, sound
from benchmarks.output import table
from hypnod.config.selection import SelectionSettings
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.models.agreement import kappa
from hypnod.pipeline.stager import Stager
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.quality import check
from hypnod.sensors.signals import Window
from hypnod.terms import STAGES
from hypnod.training.data.examples import Example, class_numbers, track_of
from hypnod.training.evaluation.restaging import restage

# The contamination network was designed on these and ucddb-wake-deep.
TUNED_ON = ("slp01", "slp02", "slp32", "slp37")
STRENGTHS, PASSING = (1, 0.7, 0.5, 0.35, 0.25, 0.15), 0.8
FAULT_EPOCHS, FAULT_CHANCE = 5, 0.3
LIVE, SKIPPING = "live LAS", "skipping failed sensors"


def with_faults(windows, rng):
    """Each stretch of one sensor's windows has a random fault with a chance of `FAULT_CHANCE`."""
    faults = [fault for fault in FAULTS if windows[0].sensor.kind in fault.views]
    stretches = (np.arange(len(windows)) + rng.integers(FAULT_EPOCHS)) // FAULT_EPOCHS
    drawn = [
        rng.choice(faults) if faults and rng.random() < FAULT_CHANCE else None for _ in windows
    ]
    return [
        drawn[s].inject(w, rng) if drawn[s] else w for s, w in zip(stretches, windows, strict=True)
    ]


def spoilt(model, by_sensor, form, rng):
    """The EEG at the greatest of `STRENGTHS` at which it mostly passes the quality check."""
    eeg, ecg = (next(w for w in by_sensor if w[0].sensor.kind == kind) for kind in ("eeg", "ecg"))
    sensor = replace(eeg[0].sensor, name="spoilt", rails=None)
    signals = [np.array([w.samples for w in windows]) for windows in (eeg, ecg)]
    usable = sum(each.state == "ok" for each in check(eeg))
    for strength in STRENGTHS:
        track = measured(model, [Window(sensor, row) for row in form(*signals, strength, rng)])
        if track.ok.sum() >= PASSING * usable:
            break
    return track


def measured(model, windows):
    sensor, checks = windows[0].sensor, check(windows)
    track = track_of(sensor, checks, model.settings.encoders[KINDS[sensor.kind].view].features)
    return replace(track, series=[each.series for each in compress(checks, track.ok)])


def policies(model, scored, tracks, budget=None):
    """The confusion matrix of each way to choose."""
    example = Example(scored.path, scored.subject, scored.labels, tuple(tracks))
    truth = class_numbers(scored.labels, STAGES)

    def staged(shown=None, **settings):
        results = restage(Stager(model, SelectionSettings(**settings)), example, shown)
        said = [STAGES.index(r.stage) if r.stage else -1 for r in results]
        return confusion(truth, np.array(said))

    def first_of(offered):
        """The first sensor of each view, within the budget."""
        shown, views = np.zeros_like(offered), np.array([track.view for track in tracks])
        for index, view in enumerate(views):
            free = ~shown[views == view].any(0) & (shown.sum(0) < (budget or len(tracks)))
            shown[index] = offered[index] & free
        return shown

    ok = np.array([track.ok for track in tracks])
    return {
        LIVE: staged(max_sensors=budget),
        SKIPPING: staged(first_of(ok)),
        "fixed": staged(first_of(np.ones_like(ok))),
    }


def cases(model, scored, rng):
    """Each case's name, and its confusion matrices."""
    epochs = epochs_of(open_recording(scored.path))
    by_sensor = zip(*(epoch.windows for epoch in epochs), strict=True)
    by_sensor = [each for each in by_sensor if KINDS[each[0].sensor.kind].view in model.views]
    clean = [measured(model, windows) for windows in by_sensor]
    yield "as recorded", policies(model, scored, clean)
    good = next(track for track in clean if track.view == "eeg")
    for name, form in (FORMS | OTHER_FORMS).items():
        bad = spoilt(model, by_sensor, form, rng)
        matrices = policies(model, scored, [bad, good])
        yield name, matrices
        yield "all five" if name in FORMS else "all the other forms", matrices
        yield "any form, the good lead preferred", policies(model, scored, [good, bad])
        if name in FORMS:
            yield "all five, beside the other sensors", policies(model, scored, [bad, *clean])
    other = spoilt(model, by_sensor, sound, rng)
    yield "two sound leads", policies(model, scored, [good, other])
    faulty = [measured(model, with_faults(windows, rng)) for windows in by_sensor]
    yield "faults", policies(model, scored, faulty)
    yield "faults, one sensor at most", policies(model, scored, faulty, budget=1)


def main():
    rng = np.random.default_rng(0)
    counts = defaultdict(lambda: defaultdict(lambda: defaultdict(int)))
    for model, recordings in unseen(parser_of(__doc__).parse_args().bundles):
        for scored in (each for each in recordings if not each.path.name.startswith(TUNED_ON)):
            for case, matrices in cases(model, scored, rng):
                for policy, matrix in matrices.items():
                    counts[case][policy][scored.subject] += matrix
    people = counts["as recorded"][LIVE]
    print(f"{len(people)} subjects, {sum(people.values()).sum():.0f} scored epochs\n")
    rows = []
    for case, by_policy in counts.items():
        each = {policy: np.array([*subjects.values()]) for policy, subjects in by_policy.items()}
        kappas = (kappa(matrices.sum(0)) for matrices in each.values())
        rows.append([case, *kappas, difference(each[LIVE], each[SKIPPING])])
    table(["κ", *each, "LAS minus skipping"], rows, digits=2)


if __name__ == "__main__":
    main()
