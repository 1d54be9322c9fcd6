"""What hypnod says over MQTT, and on which topics.

The docstrings here become the descriptions in the JSON Schemas.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Final, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, computed_field

from hypnod.terms import EPOCH_S, Rhythm, SensorState, Stage, StageGroup, View, ViewState

# Long enough that one late epoch does not make a live bed look stale.
VALID_FOR_S: Final = 2.5 * EPOCH_S

Probability = Annotated[float, Field(ge=0, le=1)]
EpochNumber = Annotated[int, Field(ge=0)]
BedState = Literal["waiting", "live", "silent", "ended", "offline"]
EventKind = Literal[
    "stage_changed",
    "sleep_onset",
    "waking",
    "sensor_lost",
    "sensor_recovered",
    "breathing_pause",
    "desaturation",
    "breathing_pause_ongoing",
    "breathing_resumed",
    "hypopnoea",
]
NightAction = Literal["new", "end", "lights-off", "lights-on"]


@dataclass(frozen=True, slots=True)
class Topics:
    """The topic names under one prefix. `+` as a bed or sensor gives a filter."""

    prefix: str = "hypnod"

    def stage(self, bed: str) -> str:
        return f"{self.prefix}/{bed}/stage"

    def revision(self, bed: str) -> str:
        return f"{self.prefix}/{bed}/revision"

    def now(self, bed: str) -> str:
        return f"{self.prefix}/{bed}/now"

    def summary(self, bed: str) -> str:
        return f"{self.prefix}/{bed}/summary"

    def sensors(self, bed: str) -> str:
        return f"{self.prefix}/{bed}/sensors"

    def status(self, bed: str) -> str:
        return f"{self.prefix}/{bed}/status"

    def event(self, bed: str) -> str:
        return f"{self.prefix}/{bed}/event"

    def night(self, bed: str) -> str:
        return f"{self.prefix}/{bed}/night"

    def reply(self, bed: str) -> str:
        return f"{self.night(bed)}/reply"

    def signal(self, bed: str, sensor: str) -> str:
        return f"{self.prefix}/{bed}/signal/{sensor}"

    def daemon(self, shard: str | None = None) -> str:
        """Each shard, such as `1-of-2`, has a topic of its own, since each has its own will."""
        return f"{self.prefix}/status/{shard}" if shard else f"{self.prefix}/status"


def night_id(bed: str, start: datetime) -> str:
    return f"{bed}/{start.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Payload(BaseModel):
    # Unknown fields are ignored, and unknown states and kinds are taken as text, so that a
    # subscriber outlives additions.
    model_config = ConfigDict(
        frozen=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class Published(Payload):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    """Raised only when a field is removed or changes its meaning."""


class Vitals(Payload):
    """An epoch's means. Each is null where the signals do not support it."""

    heart_rate_bpm: float | None = None
    breath_rate_per_min: float | None = None
    spo2_percent: float | None = None


class Oxygen(Payload):
    """What an epoch's mean SpO2 hides."""

    lowest_percent: float
    under_90_s: float
    measured_s: float
    """How much of the epoch had a reading."""


class Episode(Payload):
    """A pause in breathing, a hypopnoea or a desaturation, once it is over."""

    kind: Literal["breathing_pause", "hypopnoea", "desaturation"] | str
    sensor: str
    start_s: float
    """In seconds into the night."""
    duration_s: float
    fall_percent: float | None = None
    """For a desaturation or a hypopnoea: how many points the SpO2 fell."""
    lowest_percent: float | None = None


class StageMessage(Published):
    """The result for one 30 s epoch. Only a message on `revision` replaces it."""

    id: str
    """`<night>/<epoch>`, the same on redelivery."""
    bed: str
    night: str
    """`<bed>/<the night's start in UTC>`."""
    epoch: EpochNumber
    """Counts from 0 in the night."""
    start: AwareDatetime
    """When the epoch begins."""
    valid_until: AwareDatetime
    """After this time on the daemon's clock the message is history, even if it is retained."""
    stage: Stage | None
    """W exactly when `asleep` is under 0.5, and otherwise the best guess within `label`. Null when
    no sensor can tell it, as are `label`, `confidence`, `probabilities` and `asleep`."""
    label: StageGroup | str | None = None
    """The most that can be said: a stage, else `light` (N1 or N2), `NREM`, `sleep` or `unsure`."""
    confidence: Probability | None
    """The probability of `stage`."""
    reliable: bool
    """Whether results like this one were right at least 75% of the time in most new sleepers."""
    probabilities: dict[Stage, Probability] | None
    asleep: Probability | None
    """The probability of any stage but W."""
    typical: bool | None = None
    """Whether the signal that the stage rests on most has lately looked like a sleeper's."""
    vitals: Vitals = Vitals()
    p_apnoea: Probability | None = None
    """The probability that apnoeas or hypopnoeas disturb the breathing in this epoch."""
    heart_rhythm: Rhythm | str | None = None
    """How the intervals between beats vary; it is no diagnosis. While they are `irregular` or
    `fixed`, the heart counts neither for the stage nor for `p_apnoea`. Null without beats."""
    breathing_rhythm: Literal["usual", "fixed"] | str | None = None
    """`fixed` while the breaths repeat as a machine's do. Breathing then counts neither for the
    stage nor for `p_apnoea`. Null while no sensor shows breathing."""
    oxygen: Oxygen | None = None
    pause_sensor: str | None = None
    """The sensor in which pauses in breathing were looked for. Null if none could show one."""
    hypopnoea_sensor: str | None = None
    """The sensor in which hypopnoeas were looked for. Null without it or a working oximeter."""
    episodes: tuple[Episode, ...] = ()
    """The pauses, hypopnoeas and desaturations that were found to be over in this epoch."""
    views: dict[View, ViewState | str]
    """Whether each kind of signal was measured, or estimated from the others."""
    sensors: dict[str, SensorState | str]
    """What the quality check made of each sensor's 30 s."""
    simulated: bool
    """True when the signals come from a simulated patient."""
    model: str
    """The name and hash of the model."""


class NowMessage(Published):
    """A provisional result from the last 30 s. It is neither retained nor stored."""

    bed: str
    night: str
    end_s: float
    """Where its signal ends, in seconds into the night."""
    valid_until: AwareDatetime
    """After this time `cue` is to be taken as false."""
    label: StageGroup | str | None
    probabilities: dict[Stage, Probability] | None
    asleep: Probability | None
    arousal: bool | None
    """Whether the last few seconds show an arousal. Null if the signals cannot tell."""
    cue: bool
    """True only while the stage is reliably among `cue_in`, the signal is current and clean, and
    no arousal has come lately."""
    simulated: bool = False


class NightSummary(Published):
    """The totals of a bed's last night, as `hypnod report` gives them. Null where it does not."""

    bed: str
    night: str
    simulated: bool
    total_sleep_min: float | None = None
    sleep_efficiency_percent: float | None = None
    sleep_latency_min: float | None = None
    waso_min: float | None = None
    awakenings: float | None = None
    stage_min: dict[str, float | None] | None = None
    disturbed_breathing_min_per_h: float | None = None


class SensorRank(Payload):
    name: str
    view: View
    score: float
    """From 0 to 1: how much the sensor has told about the stage over recent epochs."""
    selected: bool
    """Whether staging uses it. The others are only checked."""


class SensorsMessage(Published):
    """A bed's sensors as last ranked, and which of them are in use."""

    bed: str
    night: str
    epoch: EpochNumber
    """The epoch at which this ranking was made."""
    ranking: tuple[SensorRank, ...]
    """Best first."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def selected(self) -> tuple[str, ...]:
        """The names of the sensors in use."""
        return tuple(sensor.name for sensor in self.ranking if sensor.selected)


class BedStatus(Published):
    """What a bed is doing. It holds only while the daemon at `daemon_topic` is live."""

    bed: str
    state: BedState | str
    """`waiting` for a first sample; `live`; `silent`: the night is open and nothing arrives;
    `ended`: the night is over; `offline`: no daemon serves the bed."""
    since: AwareDatetime
    night: str | None
    """The open night, if there is one."""
    simulated: bool
    daemon_topic: str
    """The status topic of the daemon that serves this bed."""
    daemon_id: str | None = None
    """Tells daemons apart. It is the same for all that run from one state folder."""
    behind_s: float | None = None
    """While the bed is catching up: the age of the last signal that was staged. Otherwise null."""
    clock_errors_s: dict[str, float] = Field(default_factory=dict)
    """By sensor, how far a clock that has been corrected is ahead of the daemon's."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def live(self) -> bool:
        """Whether signals are arriving."""
        return self.state == "live"


class DaemonStatus(Published):
    """Whether a daemon is connected. If it dies, the broker says so with its last will."""

    live: bool
    model: str
    """The name and hash of the model."""


class Event(Published):
    """A change that has lasted, so that one doubtful epoch switches no lamp."""

    id: str
    """`<night>/<epoch>/<kind>`, then `/<sensor>` if it has one, then `/<start>` for a pause or
    desaturation. The same on redelivery."""
    bed: str
    night: str
    epoch: EpochNumber
    """The epoch that confirmed the change."""
    kind: EventKind | str
    since: AwareDatetime
    """The start of the first epoch that showed the change, or of the pause or desaturation."""
    valid_until: AwareDatetime
    """An event delivered after this time is history: do not act on it."""
    stage: Stage | None = None
    """For `stage_changed`: the new stage, or null when `previous` is withdrawn."""
    label: StageGroup | str | None = None
    """For `stage_changed`: the label of the epoch that confirmed it."""
    previous: Stage | None = None
    """For `stage_changed`: the stage before, or null if none was known."""
    sensor: str | None = None
    """The sensor that was lost or recovered, or that showed the pause or desaturation."""
    state: SensorState | str | None = None
    """The state of a sensor that was lost or recovered."""
    duration_s: float | None = None
    """Of a pause, hypopnoea or desaturation. For `breathing_pause_ongoing`: so far."""
    fall_percent: float | None = None
    """For `desaturation` and `hypopnoea`: how many points the SpO2 fell."""
    lowest_percent: float | None = None
    detail: str | None = None
    """For pauses and desaturations: what was seen, in words."""
    simulated: bool


class NightCommand(Payload):
    """Marks a change of sleeper, or the time in bed. Do not retain it."""

    model_config = ConfigDict(extra="forbid")

    action: NightAction
    request: str | None = Field(default=None, max_length=64)
    """Any text; the reply repeats it."""
    at: AwareDatetime | None = None
    """For `lights-off` and `lights-on`: the time of the mark, which replaces an earlier one."""


class NightReply(Published):
    """What came of a command. It is sent once the change is stored."""

    bed: str
    action: NightAction
    request: str | None
    done: bool
    night: str | None
    """The night that was ended or marked, if one was open."""
    detail: str
    """The outcome in words."""
