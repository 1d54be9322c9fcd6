"""The sleep figures of the AASM scoring manual.

An epoch without a stage counts as neither wake nor sleep, but still counts towards time in bed and
the latencies.
"""

from typing import Any, Final

import numpy as np

from hypnod.reports.draws import Codes, ErrorSizes, Mask
from hypnod.reports.epochs import Stages
from hypnod.reports.figures import Figure, Figures, estimate, exact, unknown
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S, STAGES

EPOCH_MIN: Final = EPOCH_S / 60
NO_EEG: Final = "No EEG: sleep stages cannot be told"
_UNCLEAR_WITHOUT_EEG = "The heart and the breathing alone are too ambiguous for a useful range"
UNCLEAR: Final = "The signals are too ambiguous for a useful range"

# For a model's stages, REM latency ends at the first R epoch from which 4 of 10 epochs are R.
_REM_EPOCHS, _REM_WINDOW = 4, 10
# A figure that lacks more than this share of its epochs would mislead, whatever its range.
_MOST_WITHOUT_SIGNAL = 1 / 3
_NOTABLE_GAP_EPOCHS = 30
_LEAST_SIGNAL_MIN = 10

# The minutes in each stage are given only if at most this share of the sleep has no known stage.
_MOST_UNSTAGED = 0.1

_GIVEN = ("time_in_bed_min", "unscored_min", "unstaged_sleep_min")
_SLEEP: Final = len(STAGES)
"""The code of sleep whose stage is not known."""
_CODES: Final = {stage: code for code, stage in enumerate((None, *STAGES, "sleep"), -1)}


def codes_of(stages: Stages) -> Codes:
    return np.array([[_CODES[stage] for stage in stages]], np.int8)


def measure(codes: Codes, *, skip_stray_rem: bool = False) -> dict[str, Floats]:
    """Each figure for each hypnogram. NaN stands where there was no sleep or no REM."""
    count, epochs = codes.shape
    asleep, awake, rem = codes > 0, codes == 0, codes == STAGES.index("R")
    onset, end = _first(asleep), epochs - _first(asleep[:, ::-1])
    if_slept = np.where(np.isnan(onset), np.nan, EPOCH_MIN)
    sleep_epochs = count_rows(asleep)
    minutes = {stage: count_rows(codes == i) * EPOCH_MIN for i, stage in enumerate(STAGES)}
    staged = codes if codes.min() >= 0 else codes[:, (codes >= 0).all(0)]
    return {
        "time_in_bed_min": np.full(count, epochs * EPOCH_MIN),
        "total_sleep_min": sleep_epochs * EPOCH_MIN,
        "sleep_efficiency_percent": 100 * sleep_epochs / epochs,
        "sleep_latency_min": onset * EPOCH_MIN,
        "rem_latency_min": (_first(_lasting(rem) if skip_stray_rem else rem) - onset) * EPOCH_MIN,
        "waso_min": _count_from(awake, onset) * if_slept,
        **{f"stage_min.{stage}": minutes[stage] for stage in STAGES},
        "unstaged_sleep_min": count_rows(codes == _SLEEP) * EPOCH_MIN,
        "unscored_min": count_rows(codes < 0) * EPOCH_MIN,
        **{
            f"stage_percent_of_sleep.{stage}": 100 * minutes[stage] / (sleep_epochs * if_slept)
            for stage in STAGES[1:]
        },
        "final_wake_min": _count_from(awake, end) * if_slept,
        "sleep_end_min": end * EPOCH_MIN,
        "awakenings": count_rows((staged[:, :-1] > 0) & (staged[:, 1:] == 0)),
    }


def count_rows(marked: Mask) -> Any:
    """The number of marks in each row. Counting bits is several times faster than `sum`."""
    return np.bitwise_count(np.packbits(marked, axis=1)).sum(1, dtype=np.int64)


def _count_from(marked: Mask, first: Floats) -> Any:
    numbers = np.arange(marked.shape[1], dtype=np.float32)
    return count_rows(marked & (numbers >= first[:, None].astype(np.float32)))


def _first(marked: Mask) -> Floats:
    return np.where(marked.any(1), marked.argmax(1), np.nan)


def _lasting(rem: Mask) -> Mask:
    ahead = rem.astype(np.int8)
    for step in range(1, _REM_WINDOW):
        ahead[:, :-step] += rem[:, step:].view(np.int8)
    return rem & (ahead >= _REM_EPOCHS)


def counted(stages: Stages, *, skip_stray_rem: bool = False) -> Figures:
    """The figures of stages that are taken as they stand, such as a scorer's."""
    measured = measure(codes_of(stages), skip_stray_rem=skip_stray_rem)
    return {
        key: exact(None if np.isnan(value) else round(value.item(), 2))
        for key, (value,) in measured.items()
    }


def with_ranges(stages: Stages, draws: Codes, sizes: ErrorSizes) -> Figures:
    """The figures of a model's stages, each with its range over the draws, however wide."""
    drawn = measure(draws, skip_stray_rem=True)
    factors = np.random.default_rng(0).lognormal(sizes.awakenings, sizes.awakenings, len(draws))
    drawn["awakenings"] = np.rint((drawn["awakenings"] + 1) * factors - 1).clip(0)
    period_min = len(stages) * EPOCH_MIN
    # If a draw has no sleep or no REM, that latency is taken to run to the period's end.
    onset_min = np.nan_to_num(drawn["sleep_latency_min"], nan=period_min)
    instead: dict[str, Floats | float] = {
        "sleep_latency_min": period_min,
        "rem_latency_min": period_min - onset_min,
    }
    figures = counted(stages, skip_stray_rem=True)
    for key, figure in figures.items():
        absent = np.isnan(drawn[key])
        if figure.value is None:
            figures[key] = figure if absent.mean() > 0.5 else unknown(UNCLEAR)
        elif key not in _GIVEN:
            values = np.where(absent, instead.get(key, 0), drawn[key])
            figures[key] = estimate(figure.value, values, *_step_and_most(key, len(stages)))
    return figures


def _step_and_most(key: str, epochs: int) -> tuple[float, float]:
    """What one epoch changes a figure by, and the largest value that it can have."""
    if key == "awakenings":
        return 1, epochs
    return (max(100 / epochs, 0.01), 100) if "percent" in key else (EPOCH_MIN, epochs * EPOCH_MIN)


def without_unsupported(
    figures: Figures, stages: Stages, has_eeg: Mask, no_eeg: str = NO_EEG
) -> Figures:
    """The same figures, with those that the signals do not support marked as unknown.

    `stages` is None where there was no signal. `no_eeg` says why `has_eeg` is false where it is.
    """
    period_min, gap_min = len(stages) * EPOCH_MIN, stages.count(None) * EPOCH_MIN
    no_signal = f"No usable signal for {gap_min:g} of {period_min:g} min"
    mostly_without_eeg = has_eeg.sum() * EPOCH_MIN < (period_min - gap_min) / 2
    # Noise can pass the quality check for its first few epochs, so a few minutes of signal in a
    # night of gaps are not trusted.
    stray = period_min - gap_min < min(_LEAST_SIGNAL_MIN, gap_min)
    figures = without_unseen_stages(figures, stages, has_eeg, no_eeg)

    def judged(key: str, figure: Figure) -> Figure:
        if key in _GIVEN:
            return figure
        if stray or _lacks_signal(stages, _rests_on(key, figures)):
            return unknown(no_signal)
        if figure.why_unknown == UNCLEAR or figure.width > _widest(key, period_min):
            return unknown(_UNCLEAR_WITHOUT_EEG if mostly_without_eeg else UNCLEAR)
        return figure

    return {key: judged(key, figure) for key, figure in figures.items()}


def without_unseen_stages(figures: Figures, stages: Stages, has_eeg: Mask, why: str) -> Figures:
    """Withhold the figures that need the stages of sleep that no EEG saw."""
    asleep = codes_of(stages)[0] > 0
    unseen = asleep & ~has_eeg
    withheld = []
    if unseen.sum() > _MOST_UNSTAGED * asleep.sum() or not has_eeg.any():
        withheld += [key for key in figures if key.partition(".")[2] in STAGES[1:]]
    if unseen[_rests_on("rem_latency_min", figures)].sum() >= _REM_EPOCHS or not has_eeg.any():
        withheld.append("rem_latency_min")
    return figures | dict.fromkeys(withheld, unknown(why))


def _rests_on(key: str, figures: Figures) -> slice:
    """The epochs that decide a figure: a latency needs only those before its end."""
    if (value := figures[key].value) is None:
        return slice(None)
    epochs = int(value / EPOCH_MIN)
    onset = int((figures["sleep_latency_min"].value or 0) / EPOCH_MIN)
    parts = {
        "sleep_latency_min": slice(epochs + 1),
        "rem_latency_min": slice(onset + epochs + 1),
        "sleep_end_min": slice(epochs - 1, None),
    }
    return parts.get(key, slice(None))


def _lacks_signal(stages: Stages, part: slice) -> bool:
    gaps = stages[part].count(None)
    notable = min(_NOTABLE_GAP_EPOCHS, _MOST_WITHOUT_SIGNAL * len(stages))
    return gaps > max(_MOST_WITHOUT_SIGNAL * len(stages[part]), notable)


def _widest(key: str, period_min: float) -> float:
    """The width beyond which a range is too wide to be of use."""
    if key == "awakenings":
        return period_min / 4
    return 2 / 3 * (100 if "percent" in key else period_min)
