"""A JSON list with a code for each 30 s, as in the Dreem Open Datasets, or under "stages"."""

from hypnod.formats.scorings import wording
from hypnod.formats.scorings.source import ScoringFile, Sheet, epochs


def read(source: ScoringFile) -> Sheet | None:
    items = top["stages"] if isinstance(top := source.json, dict) and [*top] == ["stages"] else top
    if not isinstance(items, list) or any(isinstance(x, list | dict) for x in items):
        return None
    sheet = Sheet("a JSON list", epochs(items, source.epoch_s or 30), only_stages=True)
    sheet.epoch_s, sheet.assumed_epoch = source.epoch_s, not source.epoch_s
    # Dreem's codes run from 0 to 4. A list without 0, or with only 0 and 1, has another coding.
    if {0} <= (codes := {*items}) <= {None, *range(-1, 5)} and codes & {2, 4} and not source.codes:
        sheet.format, sheet.codes = "Dreem JSON", wording.AASM
    return sheet
