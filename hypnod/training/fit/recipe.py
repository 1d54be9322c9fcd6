"""The choices that go into training a model."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from hypnod.errors import HypnodError, option
from hypnod.extras import import_extra
from hypnod.terms import LABELS, STAGES, Label, View

USEFUL_GAMMAS = (10.0, 100.0, 1e3, 1e4)
GAMMAS = (0.0, *USEFUL_GAMMAS)


@dataclass(frozen=True)
class Recipe:
    name: str = "custom"
    labels: Literal["aasm", "rk"] = "aasm"
    features: Literal["standard", "thesis"] = "standard"
    imputer: Literal["macf", "rmae"] = "macf"
    gamma: float | None = None
    """The weight of the downstream loss; None chooses it on validation subjects."""
    teacher: bool = False
    """Whether to distil YASA's classifier into the EEG view."""
    pretrained: str | None = None
    """The folder of RobustSleepNet's weights, or "shipped" for the shipped model's network."""
    effort: float = 1.0
    """Scales every number of steps and of composed nights."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]{1,40}", self.name, re.ASCII):
            raise HypnodError(
                f"a model's name is up to 40 letters, digits, . _ and -, not {self.name!r}"
            )
        if (self.teacher or self.pretrained) and self.features == "thesis":
            raise HypnodError(
                f"{option('teacher')} and {option('pretrained')} need the standard features"
            )
        if self.teacher:
            import_extra("yasa", "teacher", option("teacher"))

    @property
    def classes(self) -> tuple[Label, ...]:
        return LABELS if self.labels == "rk" else STAGES

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.effort))


@dataclass(frozen=True)
class Tuning:
    """How one view's encoder is fitted."""

    hidden: int = 16
    steps: int = 200
    penalty: float = 0.035
    """The L2 penalty. With a dozen training subjects it matters more than the network's size."""
    trust: float = 0.3
    """The prior for the view's weight. A free fit to a dozen subjects would be mostly noise."""
    absolute_emphasis: float = 0.4
    """Below 1, features on the population's scale count for less than those on the night's."""
    composed_share: float = 0.0
    young_share: float = 0.0


_FROM_THE_HEAD = Tuning(
    hidden=48, steps=400, penalty=0.012, trust=0.7, absolute_emphasis=1, composed_share=0.9
)
_TUNING = {
    "eeg": _FROM_THE_HEAD,
    "eog": replace(_FROM_THE_HEAD, trust=0.2),
    "ecg": Tuning(hidden=32, steps=400, penalty=0.01, young_share=0.2),
}


def tuning_of(view: View) -> Tuning:
    """A view that was never tuned gets the defaults, which are those of breathing."""
    return _TUNING.get(view, Tuning())
