"""How `cue` and `arousal` follow real sleep, in people whom neither model nor thresholds saw.

Every second person of slpdb and of UCD serves for fitting and tuning; the others are reported.
"""

import argparse
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import numpy as np

from benchmarks.excerpts import DATA
from benchmarks.output import table
from benchmarks.sleepers import Signals, draw_joins
from hypnod.config.now import NowSettings
from hypnod.models.bundle import load_model
from hypnod.pipeline import arousal
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.now import NEEDS_S, CueGate, Snapshot, observe
from hypnod.terms import EPOCH_S
from hypnod.training.data.datasets import find_scored
from hypnod.training.fit.train import subject_digest

SETS = {"slpdb": "slpdb-excerpts", "UCD": "ucddb-wake-deep"}
AROUSAL_CODES = {"A", "HA", "X", "CAA", "LA"}
EVERY_S = 2
JOINS, FOLLOWED_S = 24, 60
# Of each stage, in a whole night.
MOST_EPOCHS = 24
DELAY_S = 0.2
"""Allowed for a message to reach its subscriber."""


def people(name, tuning):
    found = sorted(find_scored([str(DATA / SETS[name])]), key=lambda each: each.subject)
    groups = [(subject, list(own)) for subject, own in groupby(found, lambda each: each.subject)]
    for subject, own in groups[int(tuning) :: 2]:
        yield subject, [Signals.of(each) for each in own]


def fit():
    from sklearn.linear_model import LogisticRegression

    rng, rows = np.random.default_rng(0), []
    for _, recordings in (person for name in SETS for person in people(name, tuning=True)):
        for n, (sleep, at_s, wake, from_s) in enumerate(draw_joins(recordings, 750, rng)):
            # The last message that can arrive within 5 s of a waking has seen this much of it.
            seen_s = rng.uniform(5 - DELAY_S - EVERY_S, 5 - DELAY_S) if n % 3 == 0 else 0
            signals = sleep.joined(at_s, wake, from_s) if seen_s else sleep
            block = signals.blocks(at_s + seen_s - EPOCH_S, EPOCH_S)[0]
            if (row := arousal.features(block.samples, block.sensor.rate_hz)) is not None:
                rows.append((row, seen_s > 0))
    fitted = LogisticRegression(max_iter=1000).fit(*map(np.array, zip(*rows, strict=True)))
    print(f"{len(rows)} examples; bias {fitted.intercept_[0]:.2f}; weights:")
    print(*fitted.coef_.reshape(3, -1).round(2).tolist(), sep="\n")


def watch(signals, monitor, ends_s):
    """As the daemon does: the monitor takes each epoch when it is over."""
    for number, within in groupby(ends_s, lambda end_s: (end_s - 1) // EPOCH_S):
        moments = [Snapshot(s, signals.blocks(s - NEEDS_S, NEEDS_S), s - EVERY_S) for s in within]
        yield from observe(monitor, moments)
        monitor.analyse([signals.epoch(number)])


def follow(recordings, model, rng):
    """A person's observations: by recording and epoch, and around each join."""
    joins = list(draw_joins(recordings, JOINS, rng, FOLLOWED_S // EPOCH_S))
    nights, wakings = [], []
    for signals in recordings:
        # The first minute after a gap would flatter wake and wrong sleep.
        scored = [n + 2 for n in signals.runs(("W", "N1", "N2", "N3", "R"), 3)]
        if len(signals.stages) > 120:
            firsts = rng.permutation(len(scored) // 4) * 4
            drawn = [n for first in firsts for n in scored[first : first + 4]]
            by_stage = ([n for n in drawn if signals.stages[n] == s] for s in ("W", "N3"))
            scored = [n for epochs in by_stage for n in epochs[:MOST_EPOCHS]]
        watched = {n - before for n in scored for before in (0, 1)}
        monitor, seen, unwatched = Monitor(model), {}, []
        for n in range(len(signals.stages)):
            start_s = n * EPOCH_S
            for sleep, at_s, wake, from_s in joins:
                first_s = int(at_s // EVERY_S) * EVERY_S - NowSettings().quiet_s - EVERY_S
                if sleep is signals and start_s < first_s <= start_s + EPOCH_S:
                    ends_s = range(int(first_s), int(at_s + FOLLOWED_S), EVERY_S)
                    catch_up(monitor, unwatched)
                    copy = Monitor(model, saved=monitor.dump())
                    joined = sleep.joined(at_s, wake, from_s)
                    wakings.append((at_s, list(watch(joined, copy, ends_s))))
            if n in watched:
                catch_up(monitor, unwatched)
                ends_s = range(start_s + EVERY_S, start_s + EPOCH_S + 1, EVERY_S)
                seen[n] = list(watch(signals, monitor, ends_s))
            else:
                unwatched.append(signals.epoch(n))
        nights.append((signals.stages, set(scored), seen, coded_arousals(signals.path)))
    return nights, wakings


def catch_up(monitor, epochs):
    monitor.analyse(epochs)
    epochs.clear()


def coded_arousals(path):
    import wfdb

    notes = wfdb.read_annotations(path.with_suffix(".st"))
    pairs = zip(notes.sample // round(EPOCH_S * notes.fs), notes.aux_note, strict=True)
    return {int(n) for n, note in pairs if AROUSAL_CODES & set(note.strip("\0").split()[1:])}


def tally(nights, wakings, settings):
    """By figure, the outcome of each case."""
    cases = defaultdict(list)
    for at_s, seen in wakings:
        gate = CueGate(settings)
        cues = [(each.end_s + DELAY_S - at_s, gate.allows(each)) for each in seen]
        if in_force(cues, 0):
            cases["joined waking: false at 5 s"].append(not in_force(cues, 5))
            cases["joined waking: true from 5 to 60 s"] += [cue for s, cue in cues if s > 5]
    for stages, scored, seen, coded in nights:
        gate = CueGate(settings)
        cues = {
            n: [(o.end_s + DELAY_S - n * EPOCH_S, gate.allows(o)) for o in seen[n]] for n in seen
        }
        for n in scored:
            cases[f"true in {stages[n]}"] += [cue for _, cue in cues[n]]
            if stages[n] == "W" != stages[n - 1] and any(cue for _, cue in cues[n - 1]):
                # A waking is somewhere in the first half of its epoch, or before it.
                cases["scored waking: false 5 s into its epoch"].append(not in_force(cues[n], 5))
                cases["scored waking: false 20 s into it"].append(not in_force(cues[n], 20))
            if coded and stages[n] != "W":
                which = "with" if n in coded else "without"
                cases[f"`arousal` in an epoch {which} a code"].append(
                    any(o.arousal for o in seen[n])
                )
                cases[f"false at some time in an epoch {which} a code"].append(
                    not all(cue for _, cue in cues[n])
                )
    return cases


def in_force(cues, time_s):
    return [cue for arrived_s, cue in cues if arrived_s <= time_s][-1]


def measure(bundles, tuning):
    models, found = [load_model(bundle) for bundle in bundles], {}
    for name in SETS:
        rng, nights, wakings = np.random.default_rng(1), [], []
        for subject, recordings in people(name, tuning):
            unseen = [m for m in models if subject_digest(subject) not in m.settings.subjects]
            if not unseen:
                raise SystemExit(f"every bundle was trained on {subject}")
            own_nights, own_wakings = follow(recordings, unseen[0], rng)
            nights += own_nights
            wakings += own_wakings
        found[name] = nights, wakings
    return found


def report(found):
    for cue_in in ("N2", "N3"), ("N3",):
        columns = {name: tally(*found[name], NowSettings(cue_in=cue_in)) for name in found}
        both = defaultdict(list)
        for figure, outcomes in (each for cases in columns.values() for each in cases.items()):
            both[figure] += outcomes
        columns["both"] = both
        rows = (
            [figure, *(share(column[figure]) for column in columns.values())]
            for figure in sorted(both)
        )
        table([f"cue_in {', '.join(cue_in)}", *columns], rows)


def share(outcomes):
    return f"{np.mean(outcomes):.1%} of {len(outcomes)}" if outcomes else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="*", type=Path, help="the folds of `evaluate -o`")
    parser.add_argument("--tuning", action="store_true", help="report on the other half")
    parser.add_argument("--fit", action="store_true", help="print the arousal detector's weights")
    options = parser.parse_args()
    if options.fit:
        fit()
    else:
        report(measure(options.bundles, options.tuning))


if __name__ == "__main__":
    main()
