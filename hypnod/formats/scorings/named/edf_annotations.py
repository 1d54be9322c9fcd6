"""EDF+ and BDF+ annotations, alone in a file or beside its signals."""

from datetime import timedelta
from itertools import islice

from hypnod.errors import HypnodError
from hypnod.formats import edf, starts
from hypnod.formats.scorings.source import MAX_MARKS, Mark, ScoringFile, Sheet


def read(source: ScoringFile) -> Sheet | None:
    if not edf.is_named(path := source.path):
        return None
    header = edf.read_header(path)
    if (records := header.records_in(path)) < max(header.records, 1) and not header.has_signals:
        raise HypnodError("cut short, so some of its annotations are lost")
    # Onsets count from the header's start time. The first record's stamp tells how much later the
    # first sample was taken.
    first = next(edf.read_annotations(path, header, range(min(records, 1))), None)
    first_s = first.onset_s if first and not first.text and abs(first.onset_s) < 1e9 else 0
    notes = (note for note in edf.read_annotations(path, header, range(records)) if note.text)
    marks = [Mark(n.onset_s - first_s, n.duration_s, n.text) for n in islice(notes, MAX_MARKS + 1)]
    start = header.start and header.start + timedelta(seconds=first_s)
    zero = start if start and starts.has_clock(start) else None
    return Sheet(
        "EDF+ annotations", marks, zero, signed=header.recording, notes=[*header.start_notes]
    )
