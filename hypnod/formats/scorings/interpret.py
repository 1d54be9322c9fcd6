"""From a file's marks to a scoring: the one place where the stages of any format get a meaning."""

import math
import re
from bisect import bisect_left
from datetime import datetime, timedelta
from itertools import pairwise

from hypnod.errors import HypnodError, option
from hypnod.formats.limits import MAX_DAYS
from hypnod.formats.scorings import scoring, wording
from hypnod.formats.scorings.scoring import EPOCH_OPTION, EXPORTED, Scoring, Span
from hypnod.formats.scorings.source import MAX_MARKS, Mark, NoStagesError, ScoringFile, Sheet
from hypnod.formats.scorings.wording import Codes
from hypnod.formats.starts import NO_DATE
from hypnod.formats.tables.cells import DAY_S
from hypnod.terms import EPOCH_S

_SLACK_S = 1.0  # Exports round their times to the second.
_LONGEST_S = 26 * 3600  # An ambulatory recording runs for a day, which may have 25 hours.


def scoring_of(sheet: Sheet, source: ScoringFile, recording_s: float) -> Scoring:
    if len(sheet.marks) > MAX_MARKS:
        raise HypnodError(f"more than {MAX_MARKS:,} entries, the limit for a scoring")
    if not all(abs(mark.onset_s) + abs(mark.duration_s or 0) < 1e12 for mark in sheet.marks):
        raise HypnodError("its times run to thousands of years")
    signed = re.findall(rf"{EXPORTED}\S*", sheet.signed)
    # Sleep of unknown stage is timed as a stage is, and its spans are marked afterwards.
    unstaged_s = {m.onset_s for m in sheet.marks if signed and m.text in scoring.UNSTAGED}
    if unstaged_s:
        sheet.marks = [
            m._replace(text="N2") if m.text in scoring.UNSTAGED else m for m in sheet.marks
        ]
    meaning = _meaning(sheet, {**source.codes, **sheet.codes})
    marks = [mark for mark in sheet.marks if mark.text in meaning]
    marks = _with_ends(sheet, sorted(marks, key=lambda mark: mark.onset_s))
    scored = [mark for mark in marks if meaning[mark.text]]
    held = _marks_changes(marks) if sheet.held is None else sheet.held
    epoch_s = EPOCH_S if signed else sheet.epoch_s or _epoch_length(scored, source.epoch_s, held)
    if epoch_s != EPOCH_S:
        sheet.notes.append(f"converted from {epoch_s:g} s epochs, by the middle of each 30 s")
    # A movement or an artefact is an event unless it fills whole epochs.
    entries = [m for m in marks if meaning[m.text] or _fills_epochs(m, scored[0].onset_s, epoch_s)]
    _refuse_unknown_stages([m for m in sheet.marks if m.text not in meaning], entries, epoch_s)
    first_s = entries[0].onset_s
    if sheet.from_recording and first_s > _SLACK_S:
        # Unscored epochs at the start belong to the night, as those in its middle do.
        first_s = max(first_s - (first_s + _SLACK_S) // EPOCH_S * EPOCH_S, 0)
    spans = _spans([Mark(m.onset_s - first_s, *m[1:]) for m in entries], meaning, epoch_s, held)
    starts_s = {round(onset_s - first_s) for onset_s in unstaged_s}
    spans = tuple(span._replace(staged=round(span.start_s) not in starts_s) for span in spans)
    length_s = max(mark.onset_s + (mark.duration_s or epoch_s) for mark in entries) - first_s
    if length_s <= 1.5 * EPOCH_S:
        raise HypnodError("gives a night of one epoch: it is cut short, or not a stage to a row")
    # The times of hypnod's own exports cannot be misread, however long the night was.
    longest_s = MAX_DAYS * DAY_S if signed else max(_LONGEST_S, 1.2 * recording_s)
    if length_s > longest_s or abs(first_s) > 31 * DAY_S:
        rows = f"its rows are not 30 s each; if there is one a second, give {EPOCH_OPTION} 1"
        cause = rows if sheet.assumed_epoch else "it holds several, or its times are not seconds"
        raise HypnodError(f"gives a night of {length_s / 3600:,.0f} hours: {cause}")
    if not signed and any(
        span.label != "W" and span.end_s - span.start_s > DAY_S / 2 for span in spans
    ):
        raise HypnodError("one stage of sleep lasts over 12 hours: correct its end or duration")
    labels = scoring.on_grid(spans, 0, math.ceil(length_s / EPOCH_S - 0.5))
    exported = bool({EXPORTED, scoring.signature(labels)} & {*signed})
    if exported or sheet.automatic:
        whose = "hypnod" if exported else "a program"
        sheet.notes.append(f"these are {whose}'s automatic stages, not a person's")
    elif signed:
        sheet.notes.append("its stages were corrected after hypnod exported them")
    start = sheet.zero and sheet.zero + timedelta(seconds=first_s)
    if start and sheet.zero and sheet.zero.date() == NO_DATE:
        start, sheet.dated = datetime.combine(NO_DATE, start.timetz()), False
    lights_off_s, lights_on_s = lights(sheet.marks, first_s)
    return Scoring(
        format=sheet.format,
        labels=labels,
        start=start,
        dated=sheet.dated and start is not None,
        offset_s=first_s if sheet.from_recording else None,
        spans=spans,
        lights_off_s=lights_off_s,
        lights_on_s=lights_on_s,
        assumed_epoch=sheet.assumed_epoch,
        empty_line=sheet.empty_line,
        automatic=sheet.automatic or exported,
        exported=exported,
        answers=sheet.answers,
        notes=tuple(sheet.notes),
    )


def _meaning(sheet: Sheet, codes: Codes) -> Codes:
    """The stage of each text that has one.

    This raises if a text is evidently meant as a stage and its meaning is not known.
    """
    texts = [mark.text for mark in sheet.marks]
    words = {text: wording.normalise(text) for text in texts}
    claimed = {text for text in words if re.match(r"(?i)\s*sleep[ _]stage[ _]", text)}
    if claimed and not sheet.only_stages:
        # Beside "Sleep stage 2", a bare "1" or "R" is a trigger or a technician's key.
        words = {text: word for text, word in words.items() if len(text) > 1 or word in codes}
    found = {*words.values()}
    known = {**wording.WORDS, **codes} if sheet.codes else wording.vocabulary(found, codes)
    meaning = {text: known[word] for text, word in words.items() if word in known}
    likely = {x for x in words if wording.is_label(x, codes, 99 if sheet.only_stages else 9)}
    worded = any(wording.is_stage(text) or words[text] in sheet.codes for text in meaning)
    coded = {words[x]: label for x, label in meaning.items() if words[x] not in wording.WORDS}
    # Without stages in words, integers are codes only if they make up most of the entries and take
    # few different values. Otherwise they are counts, triggers or measurements.
    if not worded and (len(likely) > 15 or sum(x in likely for x in texts) <= len(texts) / 2):
        raise NoStagesError(wording.no_stages(texts))
    meant = claimed | (likely if coded or not worded else set())
    meant |= {text for text in words if sheet.only_stages and not wording.LIGHTS.match(text)}
    _refuse([mark for mark in sheet.marks if mark.text in meant and mark.text not in meaning])
    if not any(meaning.values()):
        raise NoStagesError(wording.no_stages([]))
    assumed = ",".join(f"{word}={coded[word] or '?'}" for word in sorted(coded.keys() - {*codes}))
    if assumed and not worded:
        sheet.notes.append(f"integer codes read as {assumed}; {option('codes')} changes that")
    return meaning


def _fault(mark: Mark, cause: str) -> HypnodError:
    place = f"line {mark.line}" if mark.line else f"at {mark.onset_s:g} s"
    return HypnodError(f"{place}: {cause}")


def _refuse(unknown: list[Mark]) -> None:
    if unknown:
        raise _fault(unknown[0], wording.ask_codes({mark.text for mark in unknown}))


def _with_ends(sheet: Sheet, marks: list[Mark]) -> list[Mark]:
    """Some exports give a stage whose end they do not know a duration of 30 days."""
    odd = [at for at, mark in enumerate(marks) if not 0 <= (mark.duration_s or 0) < DAY_S]
    each_epoch = len(marks) > 2 and marks[-1].onset_s - marks[-2].onset_s <= EPOCH_S + _SLACK_S
    for at in odd:
        mark, days = marks[at], (marks[at].duration_s or 0) / DAY_S
        if days < 0:
            raise _fault(mark, "a stage ends before it begins")
        if mark is marks[-1] and not each_epoch:
            cause = "its end was not recorded, or its times are not seconds"
            raise _fault(mark, f"the last stage lasts {days:.3g} days: {cause}")
        following = marks[min(at + 1, len(marks) - 1)]
        marks[at] = mark._replace(duration_s=following.onset_s - mark.onset_s)
    if odd:
        sheet.notes.append(f"{len(odd)} stages claim to last days; each ends where the next begins")
    return marks


def _marks_changes(marks: list[Mark]) -> bool:
    """Whether a stage is written once and holds until the next, with at most a rare repeat."""
    repeats = sum(a.text == b.text for a, b in pairwise(marks))
    steps = sum(b.onset_s - a.onset_s <= EPOCH_S + _SLACK_S for a, b in pairwise(marks))
    return not repeats or (repeats <= len(marks) / 5 and steps < len(marks) / 2)


def _epoch_length(scored: list[Mark], given_s: float | None, held: bool) -> float:
    """30 or 20 s if most stages last a multiple of that. Any other length must be given."""
    durations_s = [mark.duration_s for mark in scored if mark.duration_s]
    steps_s = [b.onset_s - a.onset_s for a, b in pairwise(scored) if b.onset_s > a.onset_s]
    # The last epoch may be cut short by the end of the recording.
    lengths_s = durations_s[:-1] or steps_s
    shortest_s = min(lengths_s, default=EPOCH_S)
    too_long = len(lengths_s) > 3 and shortest_s > (2999 if durations_s or held else EPOCH_S + 1)
    for epoch_s in () if too_long else (EPOCH_S, 20):
        if sum(_is_multiple(s, epoch_s) for s in lengths_s) >= 0.8 * len(lengths_s):
            return epoch_s
    irregular = len({*steps_s}) + len({*durations_s}) > 4
    if irregular and not held and sum(durations_s) < sum(steps_s) / 2:
        raise NoStagesError(wording.EVENTS)
    if given_s:
        return given_s
    # Durations in minutes or in epochs look like short ones in seconds. The message offers to take
    # them as seconds only where that is plausible.
    likely = 1 <= shortest_s <= 300 and (len({*lengths_s}) < 3 or sum(lengths_s) > 1800)
    odd = shortest_s not in (EPOCH_S, 20)
    how = f"steps of {shortest_s:g} s, not 30 or 20 s;" if odd else "uneven steps; use hh:mm:ss or"
    ask = "name their unit in the heading, as in onset_ms, duration_min or duration_epochs"
    if likely and odd:
        ask += f", or if they are seconds, give {EPOCH_OPTION} {shortest_s:g}"
    raise HypnodError(f"its stages come in {how} {ask}")


def _is_multiple(time_s: float, epoch_s: float, least: int = 1) -> bool:
    return abs(time_s - max(round(time_s / epoch_s), least) * epoch_s) <= _SLACK_S


def _fills_epochs(mark: Mark, grid_s: float, epoch_s: float) -> bool:
    begins_one = _is_multiple(abs(mark.onset_s - grid_s), epoch_s, least=0)
    return begins_one and _is_multiple(mark.duration_s or epoch_s, epoch_s)


def _spans(entries: list[Mark], meaning: Codes, epoch_s: float, held: bool) -> tuple[Span, ...]:
    """The scored stretches, in time order and without overlap."""
    spans: list[Span] = []
    slack_s = min(_SLACK_S, epoch_s / 2)
    for mark, following in pairwise([*entries, entries[-1]]):
        start_s, label = mark.onset_s, meaning[mark.text]
        until_next_s = following.onset_s - start_s if held else 0
        end_s = start_s + (mark.duration_s or until_next_s or epoch_s)
        if label and spans and start_s <= spans[-1].end_s + slack_s:
            if start_s < spans[-1].end_s - slack_s and label != spans[-1].label:
                raise _fault(mark, f"{label} overlaps an earlier {spans[-1].label}")
            start_s = spans[-1].end_s
        if label and (end_s > start_s or not spans):
            spans.append(Span(start_s, end_s, label))
    return tuple(spans)


def _refuse_unknown_stages(others: list[Mark], entries: list[Mark], epoch_s: float) -> None:
    """Refuse an unknown text that stands where a stage would, since ignoring it would leave a hole.

    Such a text always fills whole epochs, and those epochs have no other stage.
    """
    onsets_s = [entry.onset_s for entry in entries]
    events = {mark.text for mark in others if not _fills_epochs(mark, onsets_s[0], epoch_s)}
    events |= {mark.text for mark in others if wording.LIGHTS.match(mark.text)}

    def is_free(mark: Mark) -> bool:
        at = bisect_left(onsets_s, mark.onset_s + (mark.duration_s or 0) - _SLACK_S)
        end_s = onsets_s[at - 1] + (entries[at - 1].duration_s or math.inf) if at else -math.inf
        # Annotations often mark a calibration before the first stage, so they count only between
        # stages. A table's rows, which have a line number, count anywhere.
        return end_s <= mark.onset_s + _SLACK_S and bool(mark.line or 0 < at < len(entries))

    _refuse([m for m in others if m.text not in events and m.duration_s and is_free(m)])


def lights(marks: list[Mark], first_s: float) -> tuple[float | None, float | None]:
    """The times of the first lights off, and of the last mark if that is a lights on."""
    lit = ((mark.onset_s - first_s, wording.LIGHTS.match(mark.text)) for mark in marks)
    found = sorted((time_s, bool(match["off"])) for time_s, match in lit if match)
    off_s = next((time_s for time_s, off in found if off), None)
    return off_s, next((time_s for time_s, off in found[-1:] if not off and time_s > 0), None)
