"""Whose recording a file is.

Merging two people only makes a fold coarser, whereas splitting one person leaks them from training
into testing. So recordings with doubtful names are merged.
"""

import re
from pathlib import Path

from hypnod.errors import HypnodError, option

_OPTION = option("subject")
_CONVENTIONS = tuple(
    re.compile(pattern)
    for pattern in (
        r"^(sub-[a-z0-9]+)",  # BIDS
        r"^(s[ct][47]\d\d)\d[a-z][a-z0-9]\b",  # Sleep-EDF: the next digit is the night
        r"^(shhs)\d(-\d+)",  # NSRR: the visit comes before the subject's number
        r"^([a-z]+)-(?:visit\d|baseline|followup|month\d+|lab-full|lab-split)(?:-[a-z]+)?(-\d+)",
    )
)
_DATE = re.compile(
    r"(?<!\d)(?:(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|\d\d?[-_.]\d\d?[-_.](?:19|20)\d\d)"
    r"(?:[-_ t]?\d\d[-_.:]?\d\d(?:[-_.:]?\d\d)?z?)?(?!\d)"
)
_OCCASION = re.compile(
    r"(?:night|nacht|visit|session)[-_ ]?\d+|(?<![a-z])(?:ses|day|run|part|week|rec|recording)"
    r"[-_ ]?\d+|(?<![a-z])(?:night|baseline|follow[-_ ]?up|pre|post|psg|eeg|recording|raw|data"
    r"|edfs?|sleep)(?![a-z0-9]|[-_ ]\d)"
)
# After these a short number is a person's; after any other word it may be a night's.
_NUMBERED = re.compile(
    r"[a-z]{0,2}|sub|sbj|subj|subject|pat|patient|participant|person|volunteer|sleeper|user|child"
    r"|case|control|ctrl|healthy|clinic|lab|study|psg|bed"
    r"|brux|ins|narco|nfle|plm|rbd|sdb"  # The CAP Sleep Database
)
_FIRST_NUMBER = re.compile(r"(\D*?)([-_ .]*)(\d+)")


def subject_of(path: Path, pattern: str | None = None) -> str:
    if pattern is not None:
        return _by_pattern(path, pattern)
    names = [path.stem, *(folder.name for folder in path.absolute().parents)]
    # In a numbered folder, 1.edf and 2.edf are rather nights than people.
    if re.fullmatch(r"\d", names[0]) and re.search(r"\d", names[1]):
        del names[0]
    return next(filter(None, (_by_name(name.casefold()) for name in names)), "unnamed")


def _by_name(name: str) -> str:
    for convention in _CONVENTIONS:
        if found := convention.search(name.replace("_", " ")):
            return "".join(found.groups())
    name = _OCCASION.sub(" ", _DATE.sub(" ", name))
    words: list[str] = re.findall(r"[^\W_]+", name)
    if numbered := _FIRST_NUMBER.match(" ".join(words)):
        lead, gap, number = numbered.groups()
        if len(number) > (2 if gap else 1) or _NUMBERED.fullmatch(lead):
            return lead.replace(" ", "-") + number
        return lead.split()[0]
    return words[0] if words else ""


def _by_pattern(path: Path, pattern: str) -> str:
    """The pattern is tried on the name, and then with one more folder before it each time."""
    try:
        rule = re.compile(pattern)
    except re.error as error:
        raise HypnodError(f"{_OPTION} {pattern!r} is not a regular expression: {error}") from error
    parts = path.absolute().with_suffix("").parts[1:]
    for depth in range(1, len(parts) + 1):
        if found := rule.search("/".join(parts[-depth:])):
            subject = "".join(filter(None, found.groups())) if rule.groups else found[0]
            if subject:
                return subject
    raise HypnodError(f"{path}: {_OPTION} {pattern!r} finds no subject in this path")
