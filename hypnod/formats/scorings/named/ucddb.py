"""The stage lists of St. Vincent's University Hospital and University College Dublin."""

from hypnod.formats.scorings import plain, wording
from hypnod.formats.scorings.source import ScoringFile, Sheet


def read(source: ScoringFile) -> Sheet | None:
    if not source.path.match("ucddb???_stage.txt"):
        return None
    sheet = plain.read(source, "ucddb's list")
    # 6 is an artefact and 7 is indeterminate. Some files also hold 8, which is not documented.
    sheet.codes = wording.parse_codes("0=W,1=R,2=N1,3=N2,4=N3,5=N4,6=?,7=?,8=?")
    return sheet
