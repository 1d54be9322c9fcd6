"""What a column's heading says that the column holds."""

import re
import unicodedata

# In each list the better name comes first. Units and the words of _FILLER are dropped.
_NAMES = {
    "stage": "stage stages staging stadium schlafstadium stade hypnogram hypno label labels"
    " score scoring state code",
    "event": "event events evenement ereignis annotation annotations description trialtype"
    " eventtype eventconcept class text type name value note",
    "onset": "onset onsettime elapsed elapsedtime recordingonset start starttime begin beginn debut"
    " from von time clock clocktime timestamp datetime zeit uhrzeit heure t",
    "duration": "duration durationepochs dur length epochlength epochduration dauer duree",
    "end": "end endtime stop stoptime to until ende endzeit bis fin fine einde",
    "epoch": "epoch epoche epoque page startepoch firstepoch fromepoch",
    "last": "endepoch lastepoch toepoch stopepoch",
    "date": "date startdate datum",
}
_ROLES = {name: (role, n) for role, names in _NAMES.items() for n, name in enumerate(names.split())}
_UNITS_S = {
    "s(ec(ond)?s?)?": 1,
    "ms(ec)?|millis.*": 1e-3,
    "[uμ]s(ec)?|micros.*": 1e-6,
    "ns(ec)?|nanos.*": 1e-9,
    "min(ute)?s?": 60,
    "hr?|hours?": 3600,
}
_FILLER = "|".join([*_UNITS_S, "sleep|in|of|no|nr|num|number|index|hh|mm|ss|utc"])


def without_accents(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())


class Heading:
    def __init__(self, heading: str) -> None:
        self.heading = heading
        text = without_accents(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:80]))
        words = re.findall(r"[^\W\d_]+", text)
        units = [s for word in words for unit, s in _UNITS_S.items() if re.fullmatch(unit, word)]
        bare = re.findall(r"[^\W\d_]+", re.sub(r"(?<=.)[(\[].*", "", text))
        self.name = "".join(w for w in bare if not re.fullmatch(_FILLER, w)) or "time" * bool(units)
        """The heading's letters in lower case, without its unit and its filler words."""
        self.role, self.rank = _ROLES.get(self.name, ("", 0))
        self.has_unit = bool(units)
        self.unit_s = units[0] if units else 1
