"""Elan's .hyp: time_base gives the epoch's length, and a code for each follows epoch_list."""

import re

from hypnod.formats.scorings import times, wording
from hypnod.formats.scorings.source import ScoringFile, Sheet, epochs


def read(source: ScoringFile) -> Sheet | None:
    if not (found := re.search(r"(?is)time_base\W+([\d.,]*\d).*?epoch_list", source.text[:2000])):
        return None
    codes, epoch_s = re.findall(r'[^\s,;|"]+', source.text[found.end() :]), times.required(found[1])
    marks = epochs(codes, epoch_s)
    return Sheet("Elan", marks, codes=wording.RK, epoch_s=epoch_s, only_stages=True)
