"""The `.annot` that `export` writes for Luna: a plain table, under a line with its signature."""

from dataclasses import replace

from hypnod.formats.scorings import plain, scoring
from hypnod.formats.scorings.source import ScoringFile, Sheet


def read(source: ScoringFile) -> Sheet | None:
    if source.path.suffix.lower() != ".annot" or scoring.EXPORTED not in source.lines[0]:
        return None
    sheet = plain.read(replace(source, codes={**source.codes, "sleep": "N2"}), "Luna annotations")
    sheet.signed = source.lines[0]
    return sheet
