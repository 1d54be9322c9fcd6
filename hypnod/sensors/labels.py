"""What a channel's label says about it.

Each kind lists its own words. They cover EDF+'s standard texts, the NSRR's canonical signals and
their aliases, and BIDS's channel types.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from hypnod.errors import HypnodError, option
from hypnod.sensors.kind import ELECTRODE, MASTOID, Kind
from hypnod.sensors.kinds import KINDS

Role = str
"""What a user may assign to a channel: a kind, or "none"."""
Value = TypeVar("Value")

_FILLER = (
    r"\d+|[a-z]|ch\d*|chan|channel|lead|ref|le|ar|avg|av|cle|ler|oer|pol|sec|raw|[um]v|left|right"
    r"|la|ra|ll|res|eff|belt|band|oro|oral|pres+(?:ure)?|patient|new|signal|wave(?:form)?|c?pap"
    r"|mov(?:ement)?|th|psg|mask|pat"
)
UNKNOWN = "not a usual label of any kind of sensor"
DERIVED = "a rate, an impedance or another derived channel"
_NEVER = {
    DERIVED: (
        r"imp\w*|\w*imped\w*|z|k?ohms?|\w*rate|hr\w*|hf|rri?|ibi|bpm|\w*freq\w*"
        r"|puls(?!e?w|kurve)\w*|qual\w*|sqi|status|flags?|off|contact|limit\w*|lim|flatten\w*|leak\w*"
        r"|phase|\w*power|pow|delta|theta|alpha|sigma|beta|gamma|trend|env\w*|rms|index|ratio|snr"
        r"|ampl?|amplitude|inductance|st|qtc?|ptt|stage|spindles?|aeeg|baseline|offset"
        r"|count|period|interval|peaks?|sdnn|rmssd|sef\d*|bsr|cq|arousals?|art[ei]fa[ck]ts?|ahi"
    ),
    "a muscle channel": (
        r"\w*emg\w*|chin\w*|[lr]chin|kinn|(?:sub)?ment\w*|[lr]?legs?\d*|[lr]at|tib\w*|mass[ae]t\w*|[lr]?arms?\d*"
    ),
    "a kind of signal that is not used": (
        r"(?:et)?co2|snor\w*|sound|audio|mic|temp(?:er\w*)?|pos|position|photic|trig\w*|events?"
        r"|mark\w*|erg|meg|mcg|ep|ecog|seeg|dbs|gsr|eda|acc(?:el\w*)?|gyro?\w*"
    ),
}
# Labels whose words mislead, each with a plain one. MDC and NOM are the prefixes of the IEEE 11073
# terms that bedside monitors use. EDF cuts a label to 16 characters, so a term may end early.
_ALIASES = {
    r"(mdc |nom )?imped tthor|(trans)?thoracic imped\w*|imped\w* (pneumo|resp)\w*": "Resp",
    r"(mdc|nom) (puls oxim )?pl(e|et|eth)?": "Pleth",
    r"(mdc|nom) puls oxim sa(t|t o2)?": "SpO2",
    r"(mdc|nom) flow away": "Flow",
    r"(?:mdc|nom) (ecg|eeg|eog) (?:elec potl?|lead)(?: crtx)?(.*)": r"\1\2",
    r"(?:mdc|nom) (resp)": r"\1",
    # The pulsating part of an oximeter's infrared or red light, as a ZMax headband names them.
    r"(?:(?:oxy|ox|oxi|spo2) )?(?:ir|infrared) ac|(?:oxy|ox|oxi) ir|infrared": "PPG IR",
    r"(?:oxy|ox|oxi|spo2) (?:r|red) ac|red ac": "PPG red",
}
# One electrode of a kind that is recorded between two, by the place at which it lies.
_SITES = {
    "eye": r"(eog)?(e[12]|[lr]oc)|[lr]eog|eog(l|r|left|right)|(left|right)(eye|eog)",
    "left": r"e[ck]g(l|la|left)|(l|left)e[ck]g",
    "leg": r"e[ck]gll",
    "right": r"e[ck]g(r|ra|right)|(r|right)e[ck]g",
    "first": r"e[ck]g1",
    "second": r"e[ck]g2",
}
_INTERVALS = re.compile(
    r"(?<![a-z])(r-?ri?|nni?|ibi|pp-?i?|inter.?beat)(.?intervals?)?(.?ms)?(?![a-z])", re.IGNORECASE
)
_BY_PRECEDENCE = sorted(KINDS.values(), key=lambda kind: kind.labels.yields)
_PREFIXES = [word for kind in KINDS.values() if kind.labels.yields for word in kind.labels.words]
_CLAIMED = "|".join(word for kind in KINDS.values() for word in kind.labels.words)
_KNOWN = "|".join([_CLAIMED, _FILLER, *_NEVER.values()])
_LONGEST_COMPOUND = 24
_PHRASES = "|".join(kind.labels.phrases for kind in KINDS.values())
_TYPES = "|".join(kind.edf_type.lower() for kind in KINDS.values() if kind.edf_type)
# These cover the Russian ЭЭГ, ЭКГ, ЭОГ and ЭМГ, and electrodes typed in look-alike letters.
_CYRILLIC = str.maketrans("эгкомсарт", "egkomcapt")


@dataclass(frozen=True, slots=True)
class Meaning:
    kind: str | None
    why_not: str = ""
    rank: int = 0
    """Among the channels of a kind, lower is better."""
    electrodes: tuple[str, ...] = ()
    """The 10-20 positions in an EEG label, in lower case. A mastoid alone has no kind."""
    doubtful: bool = False
    """The label also has words that are not known, so it may be that of a derived channel."""


@lru_cache(maxsize=4096)
def meaning_of(label: str) -> Meaning:
    words = _with_phrases([part for word in _words(_plain(label)) for part in _parts(word)])
    unclaimed = [word for word in words if not re.fullmatch(_CLAIMED, word)]
    for why_not, pattern in _NEVER.items():
        if _any(pattern, words if why_not == DERIVED else unclaimed):
            return Meaning(None, why_not)
    kind = next((kind for kind in _BY_PRECEDENCE if _names(kind, words)), None)
    electrodes = tuple(word for word in words if re.fullmatch(ELECTRODE, word))
    if (kind is None or kind.referenced) and electrodes and all(map(_is_mastoid, electrodes)):
        doubtful = not _all([*_PREFIXES, ELECTRODE, _FILLER], words)
        return Meaning(None, "a reference electrode", electrodes=electrodes, doubtful=doubtful)
    if kind is None:
        return Meaning(None, UNKNOWN)
    labels = kind.labels
    doubtful = not _all([*labels.words, labels.beside, labels.alone, *_PREFIXES, _FILLER], words)
    # In "X1-Cz", Cz is only the reference, so nothing shows that the channel is an EEG.
    against = electrodes == tuple(words[-1:]) and re.fullmatch(r"\w+[-:]\w+z", label.lower())
    if kind.referenced and doubtful and against:
        return Meaning(None, "an unknown electrode against a reference")
    ranks = (i for i, pattern in enumerate(labels.words) if _any(pattern, words))
    rank = labels.rank(words) if labels.rank else next(ranks, len(labels.words))
    return Meaning(kind.name, "", rank, electrodes if kind.referenced else (), doubtful)


def _names(kind: Kind, words: list[str]) -> bool:
    labels, plain = kind.labels, [word for word in words if word not in ("lead", "psg")]
    named = _any("|".join(labels.words), words) or (len(plain) == 1 and _any(labels.alone, plain))
    return named and not _any(labels.unless, words)


def site_of(label: str) -> str:
    """A key of `_SITES` if the label is that of one EOG or ECG electrode, and else ""."""
    letters = "".join(word for word in _words(label) if word not in ("eeg", "psg", "pol", "ref"))
    return next((site for site, names in _SITES.items() if re.fullmatch(names, letters)), "")


def names_intervals(label: str) -> bool:
    """Whether a label is that of the intervals between heartbeats."""
    return _INTERVALS.search(label) is not None


def names_nasal_pressure(label: str) -> bool:
    """Whether the label of a breathing sensor says that it measures nasal pressure."""
    return bool(re.search("pres|druck|can|ptaf", label, re.IGNORECASE))


def kind_of(label: str, sensors: Mapping[str, Role] | None = None) -> str | None:
    """The kind of a single channel. A kind that `sensors` assigns has only the channels named."""
    sensors = sensors or {}
    role = setting_for(label, sensors)
    if role is not None:
        return None if role == "none" else role
    kind = meaning_of(label).kind
    return None if kind in sensors.values() else kind


def by_channel(name: str, settings: object) -> dict[str, str]:
    """A caller's `sensors` or `units`, which may be None."""
    settings = settings or {}
    if not isinstance(settings, Mapping) or not all(
        isinstance(text, str) for pair in settings.items() for text in pair
    ):
        raise HypnodError(f"{option(name)} takes a dictionary of texts, by channel")
    return dict(settings)


def checked_roles(sensors: object) -> dict[str, Role]:
    roles = by_channel("sensors", sensors)
    for name, role in roles.items():
        if role not in (*KINDS, "none"):
            raise HypnodError(f"sensors: {name} must be {', '.join(KINDS)} or none, not {role!r}")
    return roles


def label_mismatch(label: str, kind: str) -> str:
    """A warning if a user gives `kind` to a channel whose label plainly says otherwise."""
    meaning = meaning_of(label)
    if meaning.kind and not meaning.doubtful and KINDS[meaning.kind].view != KINDS[kind].view:
        seems = KINDS[meaning.kind].title
    elif meaning.why_not in _NEVER:
        seems = meaning.why_not
    else:
        return ""
    return f"{label} is taken for {KINDS[kind].title} as asked, but by its label it is {seems}"


def preference(name: str) -> tuple[bool, int, str]:
    """A sort key that puts a kind's best sensor first, in a file and at the bedside alike."""
    meaning = meaning_of(name)
    by_value = re.sub(r"\d+", lambda digits: digits[0].zfill(6), name)
    return meaning.kind is None or meaning.doubtful, meaning.rank, f"{by_value}\0{name}"


def setting_for(label: str, settings: Mapping[str, Value]) -> Value | None:
    """What `settings`, keyed by names as a user typed them, holds for a lone channel."""
    names = matches(label, settings)
    return settings[names[0]] if names else None


def matches(name: str, labels: Iterable[str]) -> list[str]:
    """The labels that `name` stands for: itself, or else those that differ only in spelling.

    Case, punctuation and a leading signal type make no difference: `c4:m1` is `EEG C4-M1`.
    """
    labels = list(labels)
    for spelling in (str, str.casefold, _letters, _bare):
        if spelling(name) and (found := [x for x in labels if spelling(x) == spelling(name)]):
            return found
    return []


def _is_mastoid(electrode: str) -> bool:
    return re.fullmatch(MASTOID, electrode) is not None


def _letters(label: str) -> str:
    letters = "".join(_words(label))
    return letters if re.search("[a-z]", letters) else ""


def _bare(label: str) -> str:
    return re.sub(rf"^(?:{_TYPES}|ekg)(?=[a-z])", "", _letters(label))


def _words(label: str) -> list[str]:
    # Words also end at a dash outside ASCII, and at the capital in "NasalPressure".
    text = re.sub(r"[\u2010-\u2015\u2212]|(?<=[a-z]{3})(?=[A-Z])", " ", label)
    text = unicodedata.normalize("NFKC", text).lower().replace("ω", " ohm").translate(_CYRILLIC)
    words = []
    for word in re.findall(r"[a-z0-9]+", text.encode("ascii", "ignore").decode()):
        joined = re.fullmatch(f"(eeg)?({ELECTRODE})({ELECTRODE})?(ref)?", word)
        words += [part for part in joined.groups() if part] if joined else [word]
    return words


def _plain(label: str) -> str:
    words = " ".join(_words(label))
    found = ((re.fullmatch(alias, words), plain) for alias, plain in _ALIASES.items())
    return next((match.expand(plain) for match, plain in found if match), label)


@lru_cache(maxsize=4096)
def _parts(word: str) -> tuple[str, ...]:
    """The known words that a word such as "nasalpressure" is made of, or else the word itself."""
    if len(word) > _LONGEST_COMPOUND or re.fullmatch(_KNOWN, word):
        return (word,)
    if numbered := re.fullmatch(r"([a-z]{6,})(\d+)", word):
        parts = _parts(numbered[1])
        return (*parts, numbered[2]) if len(parts) > 1 else (word,)
    # Shorter parts would be found in many unrelated words.
    for at in range(len(word) - 3, 2, -1):
        parts = (word[:at], *_parts(word[at:])) if re.fullmatch(_KNOWN, word[:at]) else ()
        if parts and _all([_KNOWN], parts):
            return parts
    return (word,)


def _with_phrases(words: list[str]) -> list[str]:
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(_PHRASES, joined[-1] + word):
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _all(patterns: Iterable[str], words: Iterable[str]) -> bool:
    either = "|".join(patterns)
    return all(re.fullmatch(either, word) for word in words)


def _any(pattern: str, words: Iterable[str]) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)
