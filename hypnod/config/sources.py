"""Where a bed's signals come from, and how much a device may send."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from hypnod.config.devices import DeviceChannel, Expression, TopicFilter
from hypnod.config.loading import BadSetting, RelativePath
from hypnod.config.mqtt import Section
from hypnod.sensors.kinds import KINDS

if TYPE_CHECKING:
    KindName = str
    Role = str
else:
    KindName, Role = Literal[*KINDS], Literal[*KINDS, "none"]

Speed = Annotated[float, Field(gt=0)]
Name = Annotated[str, Field(min_length=1, max_length=256)]


class ReplaySettings(Section):
    type: Literal["replay"] = "replay"
    path: RelativePath
    speed: Speed = 1
    follow: bool = False

    @model_validator(mode="after")
    def _can_follow(self) -> Self:
        if self.follow and "speed" in self.model_fields_set and self.speed != 1:
            raise BadSetting("a followed file is read as fast as it grows: leave this out", "speed")
        return self


class LeadOff(Section):
    view: KindName
    from_min: float = Field(ge=0)
    to_min: float

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.to_min <= self.from_min:
            raise BadSetting("should be after from_min", "to_min")
        return self


class SimulatedSettings(Section):
    type: Literal["simulated"] = "simulated"
    speed: Speed = 1
    hours: float = Field(default=8, gt=0, le=744)
    seed: int = Field(default=0, ge=0)
    lead_offs: tuple[LeadOff, ...] = (
        LeadOff(view="ecg", from_min=3, to_min=6),
        LeadOff(view="eeg", from_min=14, to_min=17),
        LeadOff(view="resp", from_min=24, to_min=30),
        LeadOff(view="eeg", from_min=200, to_min=210),
    )


class MqttSourceSettings(Section):
    """The bed's signal topics or, with `topic` and `channels`, one device's own messages."""

    type: Literal["mqtt"] = "mqtt"
    topic: TopicFilter | None = None
    time: Expression | None = None
    """Without a time, blocks are placed by their arrival and by counting samples."""
    channels: dict[Name, DeviceChannel] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _describes_a_device(self) -> Self:
        if self.topic and not self.channels:
            raise BadSetting(
                "needs `channels` beside it, which say what its messages hold", "topic"
            )
        if not self.topic and (self.channels or self.time):
            key = "channels" if self.channels else "time"
            raise BadSetting("needs a `topic` beside it, on which the device publishes", key)
        return self


class LslSettings(Section):
    """An LSL stream, which must match each of `name`, `stream_type` and `source_id` that is set."""

    type: Literal["lsl"] = "lsl"
    name: Name | None = None
    stream_type: Name | None = None
    source_id: Name | None = None
    channels: dict[int, Name] = Field(default_factory=dict)
    """Labels by channel, counted from 1. Without any, the stream's own are used."""

    @model_validator(mode="after")
    def _names_a_stream(self) -> Self:
        if not (self.name or self.source_id or self.stream_type):
            raise ValueError("an lsl source needs the stream's name, source_id or stream_type")
        return self


class BrainflowSettings(Section):
    type: Literal["brainflow"] = "brainflow"
    board: Name
    params: dict[str, str] = Field(default_factory=dict)
    """Fields of BrainFlow's `BrainFlowInputParams`, such as `serial_port`."""
    channels: dict[int, Name] = Field(default_factory=dict)
    """Labels by input, counted from 1. Without any, a headset's own labels are used."""
    uv_per_count: float | None = Field(default=None, gt=0)
    """The microvolts in one count, for a board that sends its converter's raw counts."""


class BluetoothSettings(Section):
    """A strap is always named, since the nearest one may be on someone else."""

    type: Literal["bluetooth"] = "bluetooth"
    address: Name | None = None
    name: Name | None = None

    @model_validator(mode="after")
    def _names_a_strap(self) -> Self:
        if not (self.address or self.name):
            raise ValueError(
                "a bluetooth source needs the strap's address or name: `hypnod straps` lists them"
            )
        return self


SourceSettings = Annotated[
    ReplaySettings
    | SimulatedSettings
    | MqttSourceSettings
    | LslSettings
    | BrainflowSettings
    | BluetoothSettings,
    Field(discriminator="type"),
]


class Limits(Section):
    """Each limit applies to one bed."""

    payload_mb: float = Field(default=4, gt=0, le=256)
    rate_mb_per_s: float = Field(default=2, gt=0)
    burst_mb: float = Field(default=500, gt=0)
    sampling_hz: float = Field(default=5000, gt=0, le=200_000)
    sensors: int = Field(default=32, ge=1, le=1024)

    @property
    def packet_bytes(self) -> int:
        """The size of the largest MQTT packet that is accepted.

        It is above the payload limit, so that an oversized payload arrives and can be counted.
        """
        return round(max(32, 2 * self.payload_mb) * 2**20)
