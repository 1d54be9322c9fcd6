"""The table of `hypnod review`. It has a stage for each epoch, but only some are a person's."""

from hypnod.formats.scorings import review_table
from hypnod.formats.scorings.source import ScoringFile, Sheet, epochs
from hypnod.terms import EPOCH_S


def read(source: ScoringFile) -> Sheet | None:
    table = review_table.parse(source)
    if table is None:
        return None
    stages = [stage or "?" for stage in table.answers.stages_over(table.said)]
    sheet = Sheet("a review", epochs(stages, EPOCH_S), epoch_s=EPOCH_S, only_stages=True)
    sheet.answers = table.answers
    own = sum(stage is not None for stage in table.answers.by_people(len(stages)))
    if own < len(stages):
        sheet.notes.append(f"only {own} of its {len(stages)} stages are a person's")
    return sheet
