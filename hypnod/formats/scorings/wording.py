"""The ways in which scorers write a stage."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from hypnod.errors import HypnodError, option
from hypnod.formats.tables.headings import without_accents
from hypnod.terms import Label

Codes = Mapping[str, Label | None]
"""From a normalised text to its stage, or to None for an epoch that was left unscored."""

_SPELLINGS: Mapping[Label | None, str] = {
    "W": "w wake awake waking wakefulness wk s0 n0 wach eveil veille wakker vaken vagen vigilia"
    " despierto veglia sveglio acordado waak valve",
    "N1": "n1 s1 nrem1 nonrem1 i",
    "N2": "n2 s2 nrem2 nonrem2 ii",
    "N3": "n3 s3 nrem3 nonrem3 iii sws slowwave deep n34 s34 n3n4 s3s4",
    "N4": "n4 s4 nrem4 nonrem4 iv",
    "R": "r rem rapideyemovement",
    None: "? - u uns unscored notscored unstaged nostage unknown undefined indeterminate na nan nde"
    " inconclusive unsure none null m mt mvt movement movementtime a art artefact artifact",
}
WORDS: Codes = {word: label for label, words in _SPELLINGS.items() for word in words.split()}
_COMMON: Codes = {"0": "W", "1": "N1", "2": "N2", "3": "N3", "9": None, "-1": None, "-2": None}
RK: Codes = {**_COMMON, "4": "N4", "5": "R", "6": None}
AASM: Codes = {**_COMMON, "4": "R"}
LIGHTS = re.compile(r"\W*lights?[\W_]{0,3}(?:(?P<off>off|out)|on)(?![a-z])", re.IGNORECASE)
EVENTS = "a list of events with the stage that each fell in, and no hypnogram"
_EVENT = re.compile("arousal|lightso|disconnect|apno?ea|hypopn|spindle|complex|snor|calibrat|lost")
_INTEGER = re.compile(r"(-?\d{1,9})(?:[.,]0*(?:e\+0+)?)?")


@lru_cache(maxsize=4096)
def normalise(text: str) -> str:
    """The text in lower case, without punctuation or the words for "sleep" and "stage".

    A bare integer stays one, since its meaning depends on the coding. "Sleep stage 2" becomes "s2".
    """
    text = without_accents(text[:200]).strip().replace("\u2212", "-")
    if integer := _INTEGER.fullmatch(text):
        return str(int(integer[1]))
    letters = re.sub(r"[^\w?]|_", "", text.partition("|")[0])
    if (core := re.sub(r"sleep|stages?|stadium|stade|schlaf", "", letters)).isdecimal():
        return f"s{core}" if core != letters else text
    return core or letters or text


def is_stage(text: str) -> bool:
    """Whether the text names a stage in words."""
    return WORDS.get(normalise(text)) is not None


def is_label(text: str, codes: Codes, highest: int = 9) -> bool:
    """Whether it names a stage, or could be the code of one."""
    small = _INTEGER.fullmatch(word := normalise(text)) and -2 <= int(word) <= highest
    return bool(small or word in codes or WORDS.get(word))


def parse_codes(given: str | None) -> Codes:
    """Read a coding's name, `CODE=STAGE` pairs, or both, split by commas."""
    codes: dict[str, Label | None] = {}
    for item in given.split(",") if given else ():
        code, _, stage = item.rpartition("=")
        if coding := {"rk": RK, "r&k": RK, "aasm": AASM}.get(item.strip().lower()):
            codes |= coding
        elif code.strip() and normalise(stage) in WORDS:
            codes[normalise(code)] = WORDS[normalise(stage)]
        else:
            raise HypnodError(f"{option('codes')} takes rk, aasm or pairs as in 4=R, not {item!r}")
    return codes


def codes_of(described: Mapping[str, object]) -> Codes:
    """The codes whose description begins with a stage, as "N2 (light)" does, or names an event."""
    texts = {c: d.get("Description") if isinstance(d, dict) else d for c, d in described.items()}
    words = {c: normalise(re.split(r"[(,:;]| - ", str(text))[0]) for c, text in texts.items()}
    return {normalise(c): WORDS.get(w) for c, w in words.items() if w in WORDS or _EVENT.search(w)}


def vocabulary(words: set[str], given: Codes) -> Codes:
    """The meaning of each word in a file that holds `words`. Integers get one only on evidence."""
    known = {**WORDS, **_COMMON, **given}
    if "R" in {known.get(word) for word in words}:
        return {"4": "N4", **known}
    # A file with 0, 2 and 5 but no 4 can only have Rechtschaffen and Kales's numbers, in a night
    # without stage 4.
    if any(map(WORDS.get, words)) or given or ({"0", "2", "5"} <= words and "4" not in words):
        return known if "4" in words or "W" not in map(known.get, words) else {"5": "R", **known}
    return WORDS


def listed(texts: Iterable[str]) -> str:
    shown = [repr(text[:30]) for text in dict.fromkeys(texts)]
    return ", ".join(shown[:12]) + (" and more" if len(shown) > 12 else "")


def ask_codes(texts: set[str]) -> str:
    """The message that asks what texts mean. It also offers each known coding that covers them."""
    words = {text: normalise(text) for text in texts if text}
    found = sorted({word if _INTEGER.fullmatch(word) else text for text, word in words.items()})
    pairs = ",".join(f"{text[:30]}=STAGE" for text in found[:12])
    ask = f"cannot tell the stage of {listed(found)}; give {option('codes')} {pairs!r}, with W,"
    named = {"aasm (0 W, 1-3 N1-N3, 4 R)": AASM, "rk (0 W, 1-4 stages 1-4, 5 R)": RK}
    fit = [f", or {name}" for name in named if "0" in found and named[name].keys() >= {*found}]
    return f"{ask} N1, N2, N3, R or ? for each STAGE{''.join(fit)}"


def no_stages(texts: Collection[str]) -> str:
    unknown = sorted(text for text in set(texts) if text and normalise(text) not in WORDS)
    hint = f": if {listed(unknown)} are stages, say which with {option('codes')}"
    return "holds no sleep stages" + (hint if 0 < len(unknown) <= min(12, len(texts) / 2) else "")
