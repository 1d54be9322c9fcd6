"""From a file's marks to a scoring: the one place where every format's stages get their meaning."""

import math
import re
import statistics
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from hypnod.errors import HypnodError
from hypnod.sensors.scorings import wording
from hypnod.sensors.scorings.marks import MAX_DAYS, MAX_MARKS, Mark, Sheet
from hypnod.sensors.scorings.scoring import NO_DATE, Scoring, Span, on_grid
from hypnod.terms import EPOCH_S

# Exports round their times to the second.
_SLACK_S = 1.0
_LIGHTS = re.compile(r"lights?[\W_]*(?:(off|out)|on)(?![a-z])", re.IGNORECASE)


class NoStagesError(HypnodError):
    """The file is no scoring at all, as opposed to a faulty one."""


def interpret(sheet: Sheet, codes: wording.Codes) -> Scoring:
    if len(sheet.marks) > MAX_MARKS:
        raise HypnodError(f"more than {MAX_MARKS:,} entries")
    words = {text: wording.normalise(text) for text in {mark.text for mark in sheet.marks}}
    known = wording.vocabulary(set(words.values()), codes)
    meaning = {text: known[word] for text, word in words.items() if word in known}
    if not sheet.only_stages and any(map(wording.claims_stage, meaning)):
        # Beside "Sleep stage 2", a bare "1" or "R" is a trigger or a technician's key.
        meaning = {
            text: label
            for text, label in meaning.items()
            if len(text) > 2 or wording.normalise(text) in codes
        }
    marks = sorted(map(_checked, sheet.marks), key=lambda mark: mark.onset_s)
    staged = [mark for mark in marks if mark.text in meaning]
    others = [mark for mark in marks if mark.text not in meaning]
    for mark in others:
        if wording.claims_stage(mark.text) or (sheet.only_stages and not _LIGHTS.match(mark.text)):
            raise _unknown(mark)
    if not any(meaning.values()):
        raise NoStagesError("holds no sleep stages")

    spans, epoch_s = _spans(staged, meaning, sheet)
    _refuse_misspelt(others, spans, epoch_s)
    first_s = spans[0].start_s
    if sheet.from_recording and first_s > _SLACK_S:
        # Unscored epochs at the start belong to the night, as those in its middle do.
        first_s = max(first_s - (first_s + _SLACK_S) // EPOCH_S * EPOCH_S, 0)
    spans = [Span(span.start_s - first_s, span.end_s - first_s, span.label) for span in spans]
    notes = list(sheet.notes)
    if epoch_s != EPOCH_S:
        notes.append(f"scored in {epoch_s:g} s epochs: each 30 s epoch has the stage at its middle")
    if (
        assumed := sorted(
            {
                f"{words[text]}={label}"
                for text, label in meaning.items()
                if label and words[text] not in codes
            }
        )
        if all(wording.is_integer(words[text]) for text in meaning if meaning[text])
        else []
    ):
        notes.append(f"integer codes read as {','.join(assumed)}; --codes changes that")
    lights = [(mark.onset_s - first_s, _LIGHTS.match(mark.text)) for mark in others]
    off_s = min((time_s for time_s, light in lights if light and light[1]), default=None)
    on_s = max((time_s for time_s, light in lights if light and not light[1]), default=None)
    last_off_s = max((time_s for time_s, light in lights if light and light[1]), default=0)
    return Scoring(
        labels=on_grid(tuple(spans), 0, max(math.ceil(spans[-1].end_s / EPOCH_S - 0.5), 1)),
        start=_start(sheet, first_s),
        offset_s=first_s if sheet.from_recording else None,
        spans=tuple(spans),
        lights_off_s=off_s,
        lights_on_s=on_s if on_s is not None and on_s > last_off_s else None,
        assumed_epoch=sheet.assumed_epoch,
        automatic=sheet.automatic,
        notes=tuple(notes),
    )


def _place(mark: Mark) -> str:
    return f"line {mark.line}" if mark.line else f"at {mark.onset_s:g} s"


def _checked(mark: Mark) -> Mark:
    duration_s = mark.duration_s or 0
    if duration_s < 0:
        raise HypnodError(f"{_place(mark)}: the duration {duration_s:g} s is negative")
    if not abs(mark.onset_s) + duration_s <= MAX_DAYS * 86_400:
        raise HypnodError(f"{_place(mark)}: ends more than {MAX_DAYS} days after the start")
    return mark


def _unknown(mark: Mark) -> HypnodError:
    word = wording.normalise(mark.text)
    if word == "4":
        return HypnodError(
            f"{_place(mark)}: code 4 is ambiguous; give --codes aasm if it is REM,"
            " or --codes rk if it is stage 4 and REM is 5"
        )
    shown = word if wording.is_integer(word) else mark.text[:40]
    return HypnodError(
        f"{_place(mark)}: cannot tell which stage {shown!r} is; say so with --codes, such as"
        f" --codes {shown + '=R'!r}, or {shown + '=?'!r} for unscored"
    )


def _spans(
    staged: Sequence[Mark], meaning: wording.Codes, sheet: Sheet
) -> tuple[list[Span], float]:
    """Stretches in time order that do not overlap, and the length of the scorer's epochs."""
    scored = [mark for mark in staged if meaning[mark.text]]
    steps = [round(b.onset_s - a.onset_s) for a, b in pairwise(scored)]
    lengths = [round(mark.duration_s) for mark in scored[:-1] if mark.duration_s]
    epoch_s = _epoch_length([length for length in lengths or steps if length > 0])
    only_changes = not sheet.every_epoch and all(a.text != b.text for a, b in pairwise(staged))
    # A movement or artefact inside an epoch is an event; one that fills the epoch unscores it.
    staged = [
        mark
        for mark in staged
        if meaning[mark.text] or _fills_epochs(mark, scored[0].onset_s, epoch_s)
    ]
    spans: list[Span] = []
    for mark, following in zip(staged, [*staged[1:], None], strict=True):
        start_s, label = mark.onset_s, meaning[mark.text]
        end_s = start_s + (mark.duration_s or epoch_s)
        if following and only_changes and not mark.duration_s:
            end_s = max(following.onset_s, end_s)
        if spans and spans[-1].end_s - start_s > _SLACK_S:
            last = spans[-1]
            if label and last.label and label != last.label:
                raise HypnodError(f"{_place(mark)}: {label} overlaps an earlier {last.label}")
            if label and not last.label:
                start_s = last.end_s
            elif not label and last.label:
                spans[-1:] = [Span(last.start_s, start_s, last.label), Span(start_s, end_s, None)]
                start_s, end_s, label = end_s, last.end_s, last.label
        if spans:
            start_s = max(start_s, spans[-1].end_s)
        if end_s > start_s or not spans:
            spans.append(Span(start_s, end_s, label))
    return spans, epoch_s


def _epoch_length(lengths_s: Sequence[int]) -> float:
    for epoch_s in (EPOCH_S, 20):
        fitting = sum(_near_multiple(length_s, epoch_s) for length_s in lengths_s)
        if fitting >= 0.9 * len(lengths_s):
            return epoch_s
    return min(statistics.mode(lengths_s), EPOCH_S)


def _near_multiple(time_s: float, epoch_s: float, least: int = 1) -> bool:
    return abs(time_s - max(round(time_s / epoch_s), least) * epoch_s) <= _SLACK_S


def _fills_epochs(mark: Mark, grid_s: float, epoch_s: float) -> bool:
    on_grid = _near_multiple(abs(mark.onset_s - grid_s), epoch_s, least=0)
    return on_grid and _near_multiple(mark.duration_s or epoch_s, epoch_s)


def _refuse_misspelt(others: Sequence[Mark], spans: Sequence[Span], epoch_s: float) -> None:
    """An unknown entry that fills a hole in the stages is a stage, and must not pass for none."""
    edges = [(-math.inf, spans[0].start_s), (spans[-1].end_s, math.inf)]
    holes = [(a.end_s, b.start_s) for a, b in pairwise(spans) if b.start_s - a.end_s > _SLACK_S]
    starts = {round(start_s) for start_s, _ in [*holes, edges[1]]}
    for mark in others:
        end_s = mark.onset_s + (mark.duration_s or epoch_s)
        borders = round(mark.onset_s) in starts or round(end_s) == round(spans[0].start_s)
        looks_it = mark.duration_s or wording.is_integer(wording.normalise(mark.text))
        if (
            borders
            and looks_it
            and _fills_epochs(mark, spans[0].start_s, epoch_s)
            and not _LIGHTS.match(mark.text)
        ):
            raise _unknown(mark)


def _start(sheet: Sheet, first_s: float) -> datetime | None:
    if sheet.zero is None:
        return None
    start = sheet.zero + timedelta(seconds=first_s)
    dated = sheet.dated and sheet.zero.date() != NO_DATE
    return start if dated else datetime.combine(NO_DATE, start.timetz())
