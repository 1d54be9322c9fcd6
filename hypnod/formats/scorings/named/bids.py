"""BIDS events, whose codes are the Levels of a JSON sidecar in their folder or one above it."""

from dataclasses import replace

from hypnod.formats.scorings import plain, roles, table, wording
from hypnod.formats.scorings.source import ScoringFile, Sheet


def read(source: ScoringFile) -> Sheet | None:
    columns = table.table_of(source)[1]
    # The Bitbrain Open Access Sleep data set is known by these headings, and codes as AASM does.
    boas = len({"begsample", "stage_hum", "stage_ai"} & {c.heading.lower() for c in columns}) > 1
    if not boas and not source.path.stem.lower().endswith("_events"):
        return None
    levels, entities = dict[str, wording.Codes](), set(source.path.stem.split("_"))
    # A sidecar applies if every part of its name, such as task-sleep, is in the table's name too.
    # The one in the nearest folder has precedence.
    for folder in [*source.path.absolute().parents][:4]:
        for path in sorted(folder.glob("*events.json"), key=lambda path: -len(path.name)):
            sidecar = ScoringFile(path, {}).json if set(path.stem.split("_")) <= entities else None
            for name, entry in sidecar.items() if isinstance(sidecar, dict) else ():
                if isinstance(entry, dict) and isinstance(entry.get("Levels"), dict):
                    levels.setdefault(name.lower(), wording.codes_of(entry["Levels"]))
    described = [c for c in columns if any(levels.get(c.heading.lower(), {}).values())]
    stages = roles.stage_column(columns if source.column else described or columns, source)
    codes = {**({**wording.AASM, "8": None} if boas else {}), **source.codes}
    stated = levels.get(stages.heading.lower(), {})
    sheet = plain.read(replace(source, codes={**codes, **stated}), "BIDS events", stages)
    sheet.codes = {**codes, **stated} if boas or stated else {}
    return sheet
