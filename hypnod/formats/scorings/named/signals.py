"""A table of signals is refused here, before a column of it can be taken for stages."""

from hypnod.formats.scorings.source import NoStagesError, ScoringFile
from hypnod.formats.tables.devices import recognise


def read(source: ScoringFile) -> None:
    if found := recognise(source.text):
        raise NoStagesError(f"is a recording and not a scoring: it reads as {found[1].format}")
