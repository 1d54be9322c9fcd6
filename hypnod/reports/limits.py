"""What limits a night's figures, in sentences that a sleeper can read."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from hypnod.reports.epochs import runs
from hypnod.reports.figures import minutes_text
from hypnod.reports.night import Night
from hypnod.reports.period import Period
from hypnod.reports.sleep import EPOCH_MIN
from hypnod.sensors.labels import kind_of
from hypnod.terms import EPOCH_S, observed_in

OXIMETER_ALONE: Final = "An oximeter alone cannot tell sleep from wake"
FILE_LACKS_STAGES: Final = "The file does not give the stages of all the sleep"

# Anything shorter than ten minutes is not worth a sentence.
_NOTABLE_EPOCHS: Final = 20
_RHYTHMS: Final = {"irregular": "too irregular", "fixed": "too unvarying"}


def limits_of(night: Night, period: Period) -> list[str]:
    """The sentences on what limits the figures, the most serious first."""
    return [*_sleep_outside(night, period), *signal_limits(night, period.epochs)]


def signal_limits(night: Night, epochs: range) -> list[str]:
    """Why some of these epochs have no stage, or only "sleep"."""
    if has_only_oxygen(night):
        return [OXIMETER_ALONE]
    if night.results:
        return [*_unused_rhythms(night, epochs), *_missing_eeg(night, epochs)]
    return [FILE_LACKS_STAGES] * ("sleep" in night.stages[epochs.start : epochs.stop])


def has_only_oxygen(night: Night) -> bool:
    """Whether the only sensors that were attached are oximeters."""
    results = night.results.values()
    if any(night.stages) or not any(result.oxygen for result in results):
        return False
    return all(kind_of(name) == "spo2" for name in {n for r in results for n in r.sensors})


def body_signals(night: Night, epochs: range) -> str | None:
    """What the stages come from, such as "the heart", if most of them had no EEG."""
    bases = Counter(night.epochs[number].basis for number in epochs)
    if bases["body"] <= bases["eeg"] + bases["person"] + bases["program"]:
        return None
    without_eeg = (night.results[n] for n in epochs if night.epochs[n].basis == "body")
    views = {view for result in without_eeg for view in observed_in(result.views)}
    names = [name for view, name in (("ecg", "heart"), ("resp", "breathing")) if view in views]
    return "the " + " and the ".join(names or ["other signals"])


def _missing_eeg(night: Night, epochs: range) -> Iterator[str]:
    stages = [night.stages[number] for number in epochs]
    has_eeg = any(night.epochs[number].basis == "eeg" for number in epochs)
    if not has_eeg and (signals := body_signals(night, epochs)):
        yield (
            f"There was no usable EEG, so sleep is estimated from {signals} alone, and its stages"
            " cannot be told"
        )
    elif has_eeg and (unstaged := stages.count("sleep")) >= _NOTABLE_EPOCHS / 2:
        length = minutes_text(unstaged * EPOCH_MIN)
        what = _losses(night, epochs) or "was often unusable"
        yield f"The {_lead_name(night)} {what}, so {length} of the sleep have no known stage"
    elif has_eeg and (losses := _losses(night, epochs)):
        views = {view for result in night.results.values() for view in observed_in(result.views)}
        others_went_on = any(night.epochs[number].basis == "body" for number in epochs)
        alone = others_went_on or len(views) == 1
        yield f"The {_lead_name(night)} {losses}" if alone else f"Every signal {losses}"


def _losses(night: Night, epochs: range) -> str | None:
    """When the EEG was missing for long, such as "was lost at 02:56"."""
    missing = [night.epochs[number].basis in (None, "body") for number in epochs]
    losses = [(at, count) for at, count, lost in runs(missing) if lost and count >= _NOTABLE_EPOCHS]

    def time(place: int) -> str:
        return night.time_text((epochs.start + place) * EPOCH_S)

    def told(first: int, count: int) -> str:
        if first + count == len(epochs):
            return f"was lost at {time(first)}"
        if first == 0:
            return f"was missing until {time(count)}"
        return f"was lost at {time(first)} and came back at {time(first + count)}"

    if len(losses) <= 2:
        return ", and then ".join(told(*loss) for loss in losses) or None
    length = minutes_text(sum(count for _, count in losses) * EPOCH_MIN)
    return f"was lost at {time(losses[0][0])} and {len(losses) - 1} more times, for {length} in all"


def _lead_name(night: Night) -> str:
    return "EEG" if any(r.views.get("eeg") == "observed" for r in night.results.values()) else "EOG"


def _unused_rhythms(night: Night, epochs: range) -> Iterator[str]:
    """A rhythm is described, and never named as a disease or a device."""
    results = [result for number in epochs if (result := night.results.get(number))]
    for name, rhythms in (
        ("heartbeat", Counter(result.heart_rhythm for result in results)),
        ("breathing", Counter(result.breathing_rhythm for result in results)),
    ):
        for rhythm, words in _RHYTHMS.items():
            if rhythms[rhythm] >= min(_NOTABLE_EPOCHS, len(epochs) / 4):
                yield (
                    f"For {minutes_text(rhythms[rhythm] * EPOCH_MIN)} the {name} was {words} to"
                    " tell sleep or disturbed breathing from, so it was not used for either"
                )


def sleep_outside_min(night: Night, epochs: range) -> float:
    outside = night.stages[: epochs.start] + night.stages[epochs.stop :]
    return (len(outside) - outside.count(None) - outside.count("W")) * EPOCH_MIN


def _sleep_outside(night: Night, period: Period) -> Iterator[str]:
    """A mark that was set at the wrong time must not hide hours of sleep."""
    sides = {
        "lights off": (period.begins, "before", range(period.epochs.start)),
        "lights on": (period.ends, "after", range(period.epochs.stop, len(night.stages))),
    }
    for mark, (limit, side, epochs) in sides.items():
        asleep = [number for number in epochs if night.stages[number] not in (None, "W")]
        if limit == mark and len(asleep) >= _NOTABLE_EPOCHS:
            first, last = (night.time_text(n * EPOCH_S) for n in (asleep[0], asleep[-1] + 1))
            yield (
                f"Another {minutes_text(len(asleep) * EPOCH_MIN)} of sleep, between {first} and"
                f" {last}, came {side} {mark} and is not counted, so that mark may be wrong"
            )
