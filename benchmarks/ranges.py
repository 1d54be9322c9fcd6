"""How often a report's 90% ranges hold the scorer's figures, on people whom the model never saw.

    python -m benchmarks.ranges FOLDS/fold-* --without-night FOLDS/without-night

The ranges have the error sizes that `hypnod.reports.draws` ships. The sizes that fit these people
best are printed too.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import hypnod
from benchmarks import apnoea
from benchmarks.excerpts import DATA
from benchmarks.held_out import parser_of, unseen
from benchmarks.output import table
from hypnod.reports import draws, sleep
from hypnod.reports.draws import ErrorSizes
from hypnod.reports.epochs import stages_of
from hypnod.reports.figures import estimate
from hypnod.reports.report import evidence_of
from hypnod.terms import STAGES
from hypnod.training.data.apnoea import apnea_ecg, beat_rows
from hypnod.training.data.datasets import find_scored

SIZES = (0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.9, 1.0, 1.2, 1.5)
OF_WAKE = ("total_sleep_min", "waso_min")
OF_STAGES = tuple(f"stage_min.{stage}" for stage in STAGES[1:])
MOMENTS = ("sleep_latency_min", "rem_latency_min", "sleep_end_min")
KEYS = (*OF_WAKE, "awakenings", *OF_STAGES, *MOMENTS)
HOUR_EPOCHS = 120


@dataclass(frozen=True, eq=False)
class Case:
    """A night, or one subject's excerpts in a row, without the epochs that were not scored."""

    subject: str
    stages: tuple
    probabilities: np.ndarray
    has_eeg: np.ndarray
    scored: tuple

    def without(self, part):
        stages, probabilities = list(self.stages), self.probabilities.copy()
        stages[part], probabilities[part] = [None] * len(stages[part]), np.nan
        has_eeg = self.has_eeg & ~np.isnan(probabilities[:, 0])
        return Case(self.subject, tuple(stages), probabilities, has_eeg, self.scored)


def cases_of(model, recordings, use=None):
    """The recordings of one subject as one case in hindsight, and as one live."""
    parts = {"hindsight": [], "live": []}
    for recording in recordings:
        kept = [number for number, label in enumerate(recording.labels) if label]
        scored = stages_of([recording.labels[number] for number in kept])
        for how, found in parts.items():
            night = hypnod.stage(recording.path, model=model, use=use, hindsight=how != "live")
            evidence = evidence_of(night.night, kept)
            found.append(([night.stages[number] for number in kept], *evidence, scored))
    cases = {}
    for how, found in parts.items():
        stages, probabilities, has_eeg, scored = (
            np.concatenate(p) for p in zip(*found, strict=True)
        )
        subject = recordings[0].subject
        cases[how] = Case(
            subject, tuple(stages.tolist()), probabilities, has_eeg, tuple(scored.tolist())
        )
    return cases


def collect(bundles):
    """By data and by hindsight or live."""
    sets = defaultdict(lambda: defaultdict(list))

    def add(name, model, recordings, use=None):
        for how, case in cases_of(model, recordings, use).items():
            sets[name][how].append(case)

    for model, nights in unseen(bundles, DATA / "slpdb-beats"):
        for night in nights:
            add("whole nights, beats", model, [night])
    for model, excerpts in unseen(bundles):
        for subject in {each.subject for each in excerpts}:
            own = [each for each in excerpts if each.subject == subject]
            add("excerpts, EEG", model, own, "eeg")
            add("excerpts, all", model, own)
        for excerpt in excerpts:
            add("single excerpts, ECG + resp", model, [excerpt], ["ecg", "resp"])
    return sets


@cache
def drawn(case, sizes):
    return draws.draw_hypnograms(case.probabilities, case.has_eeg, sizes, sizes)


@cache
def ranged(case, sizes=draws.WITH_EEG):
    return sleep.with_ranges(case.stages, drawn(case, replace(sizes, awakenings=0)), sizes)


@cache
def truth(case):
    return {key: figure.value for key, figure in sleep.counted(case.scored).items()}


def hits(case, figures, keys):
    """For each figure that both have, whether its range holds the scorer's."""
    pairs = [(figures[key].range, truth(case)[key]) for key in keys]
    return [ends[0] <= true <= ends[1] for ends, true in pairs if ends and true is not None]


@cache
def fit(cases):
    """The smallest sizes with which nine ranges in ten hold."""

    sizes = ErrorSizes(1, 1, 1, 0)
    for name, keys, tried in (
        ("wake", OF_WAKE, SIZES),
        ("rem", OF_STAGES[-1:], SIZES),
        ("depth", OF_STAGES[:-1], SIZES),
        ("awakenings", ["awakenings"], (0.1, 0.2, 0.3, *SIZES)),
    ):
        for size in tried:
            sizes = replace(sizes, **{name: size})
            if np.mean([hit for c in cases for hit in hits(c, ranged(c, sizes), keys)]) >= 0.9:
                break
    return sizes


def coverage(name, cases, figures_of, keys=KEYS):
    """Rows of: held by any range, its median width, and held by the ranges that a report shows."""
    figures = [figures_of(case) for case in cases]
    shown = [
        sleep.without_unsupported(f, c.stages, c.has_eeg)
        for c, f in zip(cases, figures, strict=True)
    ]

    def held(all_figures, keys):
        found = [hit for c, f in zip(cases, all_figures, strict=True) for hit in hits(c, f, keys)]
        return f"{sum(found)}/{len(found)}"

    widths = [np.median([f[key].width for f in figures if f[key].range] or np.nan) for key in keys]
    blank = ["-"] * (len(KEYS) - len(keys))
    return [
        [name, "held", held(figures, keys), *(held(figures, [key]) for key in keys), *blank],
        ["", "median width", "", *widths, *blank],
        ["", "held, if shown", held(shown, keys), *(held(shown, [key]) for key in keys), *blank],
    ]


def left_out(sets):
    groups = {
        "WITHOUT_EEG": (["whole nights, beats"], ["single excerpts, ECG + resp"]),
        "WITH_EEG": (["excerpts, EEG", "excerpts, all"], []),
    }
    rows = []
    for constant, (names, only_checked) in groups.items():
        pool = tuple(case for name in names for case in sets[name]["hindsight"])
        print(f"{constant}: fitted {fit(pool)}, shipped {getattr(draws, constant)}")

        shipped = partial(ranged, sizes=getattr(draws, constant))
        for name in names + only_checked:
            # Excerpts in a row have no sleep onset of their own.
            keys = KEYS if name.startswith("whole") else KEYS[: -len(MOMENTS)]
            for how, cases in sets[name].items():
                rows += coverage(f"{name}, {how}", cases, shipped, keys)
    print()
    table(["data", "", "all", *KEYS], rows, digits=0)


def outside_night(bundle):
    """With the shipped sizes. Nothing is fitted to this night."""
    (night,) = find_scored([str(DATA / "ucddb-night")])
    cases = cases_of(hypnod.load_model(bundle), [night])
    whole, half = cases["hindsight"], len(night.labels) // 2
    cases["an hour lost"] = whole.without(slice(half, half + HOUR_EPOCHS))
    cases["first half lost"] = whole.without(slice(half))
    cases["second half lost"] = whole.without(slice(half, None))

    def cell(figure):
        return "{:g} ({:g} to {:g})".format(figure.value, *figure.range) if figure.range else "null"

    rows = [["scorer", *(truth(whole)[key] for key in KEYS)]]
    for name, case in cases.items():
        figures = sleep.without_unsupported(ranged(case), case.stages, case.has_eeg)
        rows.append([name, *(cell(figures[key]) for key in KEYS)])
    table(["ucddb-night", *KEYS], rows, digits=1)


def scorers():
    """How far two people's figures differ, and whether the ranges allow for a lost hour."""
    nights = [
        [
            tuple(STAGES[code] if code >= 0 else None for code in row)
            for row in scored[:, (scored >= 0).all(0)]
        ]
        for file in sorted((DATA / "dod-scorers").glob("*.npz"))
        for scored in np.load(file).values()
    ]
    differences = defaultdict(list)
    for night in nights:
        figures = [sleep.counted(stages) for stages in night]
        for key in KEYS:
            values = [each[key].value for each in figures if each[key].value is not None]
            differences[key] += [abs(a - b) for i, a in enumerate(values) for b in values[:i]]
    rows = [
        [
            "two scorers",
            "90% differ by at most",
            "",
            *(np.quantile(differences[k], 0.9) for k in KEYS),
        ]
    ]

    random, cases = np.random.default_rng(0), []
    for stages, *_ in nights:
        certain = np.array([[stage == each for each in STAGES] for stage in stages], float)
        first = random.integers(len(stages) - HOUR_EPOCHS)
        case = Case("", stages, certain, np.ones(len(stages), bool), stages)
        cases.append(case.without(slice(first, first + HOUR_EPOCHS)))
    rows += coverage("a scorer's night less an hour", cases, ranged)
    table([f"{len(nights)} nights of dod-scorers", "", "all", *KEYS], rows, digits=0)


def disturbed_breathing():
    """Apnea-ECG's test records, which the shipped apnoea weights never saw."""
    nights = apnea_ecg(DATA / "apnea-ecg-beats", test=True)
    held, widths = np.zeros((2, len(nights), len(SIZES)))
    for row, night in enumerate(nights):
        chances = apnoea.from_beats(apnoea.shipped(), beat_rows(night))
        known = np.isfinite(chances) & np.isfinite(night.labels)
        for column, size in enumerate(SIZES):
            shares = draws.draw_disturbed(chances[known], size).mean(1)
            figure = estimate(60 * np.mean(chances[known] >= 0.5), 60 * shares)
            held[row, column] = (
                figure.range[0] <= 60 * night.labels[known].mean() <= figure.range[1]
            )
            widths[row, column] = figure.width

    def smallest(held):
        return min([*np.flatnonzero(held.mean(0) >= 0.9), len(SIZES) - 1])

    nested = [(row, smallest(np.delete(held, row, 0))) for row in range(len(nights))]
    print(
        f"APNOEA_ERROR: fitted {SIZES[smallest(held)]}, shipped {draws.APNOEA_ERROR}. Disturbed"
        f" breathing held in {sum(held[at] for at in nested):.0f}/{len(nights)} nights,"
        f" median width {np.median([widths[at] for at in nested]):.0f} min/h\n"
    )


def main():
    parser = parser_of(__doc__)
    parser.add_argument("--without-night", type=Path, help="a bundle that never saw ucddb-night")
    arguments = parser.parse_args()
    left_out(collect(arguments.bundles))
    if arguments.without_night:
        outside_night(arguments.without_night)
    disturbed_breathing()
    scorers()


if __name__ == "__main__":
    main()
