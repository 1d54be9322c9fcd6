"""Several files as one recording: parts that follow one another, or a file for each channel."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import combinations, pairwise

from hypnod.errors import HypnodError
from hypnod.formats.recordings.merged import MAX_OVERLAP_S, MergedReader, PlacedReader
from hypnod.formats.recordings.reader import Reader, gap_notes
from hypnod.formats.starts import CLOCK_CHANGE, NO_DATE, clock_change_s, has_clock

MAX_FILES = 1000
MAX_GAP_H = 12


class JoinedReader(MergedReader):
    """Places each file by its start time, and refuses files that cannot be one night."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        parts = [PlacedReader(reader.files[0].name, reader, 0) for reader in readers]
        if any(reader.start and has_clock(reader.start) for reader in readers):
            starts = _starts(readers)
            self.start = min(starts)
            notes = _place_by_clock(parts, starts)
        else:
            notes = _place_in_order(parts)
        parts.sort(key=lambda part: part.start_s)
        _refuse_overlaps(parts)
        notes += gap_notes(_measure_gaps(parts))
        super().__init__(parts)
        formats = " and ".join(dict.fromkeys(part.reader.format for part in parts))
        self.format = f"{formats}, joined from {len(readers)} files"
        self.files = [file for part in parts for file in part.reader.files]
        self.notes = notes + self.notes


def _place_by_clock(parts: list[PlacedReader], starts: list[datetime]) -> list[str]:
    """Set each part's start, and return the notes on it."""
    placed = sorted(zip(starts, parts, strict=True), key=lambda pair: pair[0])
    first = placed[0][0]
    changed_s = 0.0
    for (before, earlier), (start, part) in pairwise(placed):
        part.start_s = (start - first).total_seconds() - changed_s
        change_s = clock_change_s(before, start) if first.date() != NO_DATE else 0
        # A recorder that ignores the change of the clocks would seem to overlap itself.
        if change_s and part.start_s - change_s > earlier.end_s - MAX_OVERLAP_S:
            part.start_s -= change_s
            changed_s += change_s
    return [CLOCK_CHANGE] if changed_s else []


def _place_in_order(parts: list[PlacedReader]) -> list[str]:
    """Without a clock, a file follows those before it that have one of its channels."""
    ends_s: dict[str, float] = {}
    for part in parts:
        labels = [channel.label for channel in part.reader.channels]
        part.start_s = max((ends_s.get(label, 0) for label in labels), default=0)
        ends_s |= dict.fromkeys(labels, part.end_s)
    return [
        "the files give no start times, so those with the same channels are taken to follow one"
        " another in the order given, and the others to start together"
    ]


def _refuse_overlaps(parts: list[PlacedReader]) -> None:
    for earlier, later in combinations(parts, 2):
        if not later.follows(earlier) and later.has_channels_of(earlier):
            overlap_s = min(earlier.end_s, later.end_s) - later.start_s
            raise HypnodError(
                f"{earlier.name} and {later.name} hold the same channels for the same"
                f" {overlap_s:g} s, so they are not parts of one night"
            )


def _measure_gaps(parts: list[PlacedReader]) -> float:
    gaps_s = 0.0
    last = parts[0]
    for part in parts[1:]:
        gap_s = max(part.start_s - last.end_s, 0)
        if gap_s > MAX_GAP_H * 3600:
            raise HypnodError(
                f"{part.name} begins {gap_s / 3600:,.0f} hours after {last.name} ends, so they are"
                f" not one night; the limit is {MAX_GAP_H} hours"
            )
        gaps_s += gap_s
        last = max(last, part, key=lambda each: each.end_s)
    return gaps_s


def _starts(readers: Sequence[Reader]) -> list[datetime]:
    """Each file's start. One without a date is put within 12 hours of a file that has one."""
    stated = [reader.start for reader in readers if reader.start]
    anchor = next((start for start in stated if start.date() != NO_DATE), stated[0])
    starts = []
    for reader in readers:
        start = reader.start
        # Among files that all lack a date, midnight is a time like any other.
        if start is None or not (has_clock(start) or anchor.date() == NO_DATE):
            raise HypnodError(
                f"{reader.files[0].name} gives no start time, so it cannot be placed among the"
                " other files"
            )
        if start.date() == NO_DATE:
            start += timedelta(days=round((anchor - start) / timedelta(days=1)))
        starts.append(start)
    if anchor.date() == NO_DATE:
        starts = [start + (NO_DATE - min(starts).date()) for start in starts]
    return starts
