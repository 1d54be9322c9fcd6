"""Which scoring belongs to which recording, going by their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

_SUFFIX = re.compile(r"\.(?:st|hypn?|[xr]ml|txt|[ct]sv|eannot|json|vis|[eb]df|rec)")
_SLEEP_EDF = re.compile(r"^(s[ct][47]\d{3}[a-z])[a-z0-9](?=-(?:psg|hypnogram))")
_SIGNAL_WORD = re.compile(r"[-_ .](?:psg|eeg|raw|signals?|recording)$")
# A file with a number after the recording's name belongs to another night, unless the number is
# that of a scorer or an epoch's length.
_ANOTHER_NIGHT = re.compile(r"(?<!\d)(?<!scorer)(?<!expert)(?<!rater)\d(?!0_?s)")
# These files also lie beside recordings, and may hold texts that look like stages, such as "II".
_OTHER_TOPIC = re.compile(
    r"(?<![a-z])(?:channel|electrode|note|comment|log|marker|trigger|arousal|art[ei]fact|spindle"
    r"|apno?ea|position|description|respevt)s?$"
)
_SCORING_WORD = re.compile(
    r"^(?:sleep[-_ ]?)?(?:hypno(?:gram)?|stag(?:es|ing)|scoring|labels|annotations|profile)"
    r"(?:[-_ .]+|$)"
)


def _key(path: Path) -> str:
    return _SLEEP_EDF.sub(r"\1", path.stem.casefold())


def pair(recordings: Collection[Path], files: Iterable[Path]) -> dict[Path, list[Path]]:
    """Give each file to the recording with the longest name that its own begins with.

    A file in another folder counts only if one recording alone has that name, and one without a
    name, such as hypnogram.csv, only if its folder has one recording.
    """
    named, folders = defaultdict(list), defaultdict(list)
    for recording in recordings:
        named[_SIGNAL_WORD.sub("", _key(recording))].append(recording)
        folders[recording.parent].append(recording)
    paired: dict[Path, list[Path]] = {recording: [] for recording in recordings}
    for file in files:
        if not _SUFFIX.fullmatch(file.suffix.lower()) or file in paired:
            continue
        key = _SCORING_WORD.sub("", _key(file))
        if not key and len(alone := folders.get(file.parent, [])) == 1:
            paired[alone[0]].append(file)
            continue
        ends = [len(key), *reversed([found.start() for found in re.finditer(r"[-_ .]", key)])]
        name = next((key[:end] for end in ends if key[:end] in named), None)
        if name is None:
            continue
        if _ANOTHER_NIGHT.search(rest := key[len(name) :]) or _OTHER_TOPIC.search(rest):
            continue
        owners = [owner for owner in named[name] if owner.parent == file.parent]
        if not owners and len(named[name]) == 1 and file.parent not in folders:
            owners = named[name]
        for owner in owners:
            paired[owner].append(file)
    return paired
