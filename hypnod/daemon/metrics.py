"""Prometheus metrics. Labels come from the configuration or from bounded sets, never from peers."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Final

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hypnod.messages import StageMessage
from hypnod.pipeline.result import Result
from hypnod.sensors.kinds import VIEWS
from hypnod.sources.payloads import REASONS
from hypnod.terms import STAGES
from hypnod.timeline.context import DroppedSamples

REJECTIONS: Final = (*REASONS, "error")
_SECONDS: Final = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


def _zeros(*keys: str) -> Callable[[], dict[str, int]]:
    """A counter that starts at 0 shows its first increase to `rate`."""
    return lambda: dict.fromkeys(keys, 0)


@dataclass(slots=True)
class BedFigures:
    """Plain numbers, so that 500 beds cost nothing until they are scraped."""

    epochs: dict[str, int] = field(default_factory=_zeros(*STAGES, "none"))
    imputed: dict[str, int] = field(default_factory=_zeros(*VIEWS))
    rejected: dict[str, int] = field(default_factory=_zeros("rate"))
    dropped: DroppedSamples = field(default_factory=DroppedSamples)
    unstaged_bytes: int = 0
    failed_epochs: int = 0
    revised_epochs: int = 0
    unreliable: int = 0
    selection_changes: int = 0
    source_errors: int = 0
    recorder_errors: int = 0
    night_active: bool = False
    clock_errors_s: Mapping[str, float] = field(default_factory=dict)
    last_epoch_s: float | None = None
    last_staged_s: float | None = None
    latest: StageMessage | None = None
    sensors: list[tuple[str, str, str, bool]] = field(default_factory=list)
    """The name, kind, state and selection of each sensor in the last epoch."""

    @property
    def dropped_epochs(self) -> dict[str, int]:
        return {"error": self.failed_epochs}

    @property
    def dropped_samples(self) -> dict[str, int]:
        return dict(vars(self.dropped))

    def count(self, message: StageMessage, result: Result, kinds: Mapping[str, str]) -> None:
        self.epochs[result.stage or "none"] += 1
        self.latest, self.last_epoch_s = message, time.time()
        if result.stage:
            self.last_staged_s = self.last_epoch_s
            self.unreliable += not result.reliable
        for view, state in result.views.items():
            self.imputed[view] += state == "imputed"
        selected = {sensor.name for sensor in result.ranking if sensor.selected}
        if self.sensors and result.epoch:
            self.selection_changes += selected != {name for name, *_, on in self.sensors if on}
        self.sensors = [(n, kinds[n], state, n in selected) for n, state in result.sensors.items()]


# The metric's name, its help, the field of BedFigures, and the label of that field's keys.
_BED_COUNTERS: Final = (
    ("epochs", "Results, by stage; none is a null stage.", "epochs", "stage"),
    ("imputed_epochs", "Results for which a view was imputed.", "imputed", "view"),
    ("unreliable_epochs", "Stages that were not marked reliable.", "unreliable", None),
    ("revised_epochs", "Results that replaced an earlier one.", "revised_epochs", None),
    ("selection_changes", "Changes of the sensors in use.", "selection_changes", None),
    ("dropped_epochs", "Epochs that got no result.", "dropped_epochs", "reason"),
    ("dropped_samples", "Samples that reached no epoch.", "dropped_samples", "reason"),
    ("bed_rejected_messages", "A bed's messages that were refused.", "rejected", "reason"),
    ("source_errors", "Failures of a bed's sources.", "source_errors", None),
    ("recorder_errors", "Failures to record a bed's signals.", "recorder_errors", None),
)
_BED_GAUGES: Final = (
    ("night_active", "Whether a night is open.", "night_active", None),
    ("clock_error_seconds", "How far a corrected clock is ahead.", "clock_errors_s", "sensor"),
    ("last_epoch_timestamp_seconds", "When the last result was made.", "last_epoch_s", None),
    ("last_staged_timestamp_seconds", "When the last stage was made.", "last_staged_s", None),
)
_VITALS: Final[dict[str, tuple[str, Callable[[StageMessage], float | None]]]] = {
    "heart_rate_bpm": ("The last epoch's heart rate.", lambda m: m.vitals.heart_rate_bpm),
    "breath_rate_per_min": (
        "The last epoch's breathing rate.",
        lambda m: m.vitals.breath_rate_per_min,
    ),
    "spo2_percent": ("The last epoch's oxygen saturation.", lambda m: m.vitals.spo2_percent),
    "p_apnoea": (
        "The probability that the last epoch's breathing was disturbed.",
        lambda m: m.p_apnoea,
    ),
}
_READINGS: Final = {
    "waiting_epochs": (GaugeMetricFamily, "Epochs that wait to be staged."),
    "outbox_messages": (GaugeMetricFamily, "Messages that the broker has yet to take."),
    "journal_bytes": (
        GaugeMetricFamily,
        "What the log holds of unstaged epochs.",
    ),
    "broker_connected": (GaugeMetricFamily, "Whether the broker is connected."),
    "store_writable": (GaugeMetricFamily, "Whether the last write succeeded."),
    "store_damaged": (GaugeMetricFamily, "Whether a damaged store has been set aside."),
    "store_errors": (CounterMetricFamily, "Failed writes to the store."),
    "unsaved_dropped": (CounterMetricFamily, "Results given up while writes failed."),
    "unjournaled_messages": (CounterMetricFamily, "Messages acknowledged while writes failed."),
}


class Metrics(Collector):
    def __init__(self, model: str) -> None:
        self.beds: dict[str, BedFigures] = {}
        self.readings: dict[str, Callable[[], float]] = {}
        """How to read each of `_READINGS`."""
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        build = Info("hypnod_build", "The version and the model.", registry=registry)
        build.info({"version": version("hypnod"), "model": model})
        self.latency = Histogram(
            "hypnod_epoch_latency_seconds",
            "From an epoch's closing to the broker's acknowledgement of its stage.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.staging = Histogram(
            "hypnod_staging_seconds",
            "Time to stage one batch of epochs.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.last_publish = Gauge(
            "hypnod_last_publish_timestamp_seconds",
            "When the broker last acknowledged a message from the outbox.",
            registry=registry,
        )
        self.refused = Counter(
            "hypnod_refused_messages", "Messages that the broker refused.", registry=registry
        )
        self.last_reload_successful = Gauge(
            "hypnod_config_last_reload_successful",
            "Whether the configuration file was good when last read.",
            registry=registry,
        )
        self.last_reload_successful.set(1)
        reloads = Counter(
            "hypnod_config_reloads", "Reloads of the configuration.", ["result"], registry=registry
        )
        self.reloads = {result: reloads.labels(result) for result in ("ok", "failed")}
        text = "Incoming messages that were refused."
        rejected = Counter("hypnod_rejected_messages", text, ["reason"], registry=registry)
        self._rejected = {reason: rejected.labels(reason) for reason in REJECTIONS}

    def reject(self, bed: str | None, reason: str) -> None:
        self._rejected[reason].inc()
        if figures := self.beds.get(bed or ""):
            figures.rejected[reason] = figures.rejected.get(reason, 0) + 1

    def collect(self) -> Iterator[Metric]:
        """Runs on another thread, so each dict is copied before it is iterated."""
        for name, read in self.readings.items():
            family_of, text = _READINGS[name]
            yield family_of(f"hypnod_{name}", text, read())
        beds = list(self.beds.items())
        yield GaugeMetricFamily("hypnod_beds", "The beds of this daemon.", len(beds))
        yield from _of_beds(beds)
        yield from _of_nights([(bed, figures) for bed, figures in beds if figures.night_active])


def _of_beds(beds: list[tuple[str, BedFigures]]) -> Iterator[Metric]:
    for family_of, rows in ((CounterMetricFamily, _BED_COUNTERS), (GaugeMetricFamily, _BED_GAUGES)):
        for name, text, figure, label in rows:
            family = family_of(f"hypnod_{name}", text, labels=["bed", label or ""])
            for bed, figures in beds:
                value = getattr(figures, figure)
                if label:
                    for key, count in list(value.items()):
                        family.add_metric([bed, key], count)
                elif value is not None:
                    family.add_metric([bed], value)
            yield family


def _of_nights(beds: list[tuple[str, BedFigures]]) -> Iterator[Metric]:
    now_s, latest = time.time(), [(bed, figures.latest) for bed, figures in beds]
    current = [(bed, m) for bed, m in latest if m and m.valid_until.timestamp() > now_s]
    for name, (text, read) in _VITALS.items():
        gauge = GaugeMetricFamily(f"hypnod_{name}", text, labels=["bed"])
        for bed, message in current:
            if (value := read(message)) is not None:
                gauge.add_metric([bed], value)
        yield gauge
    labels = ["bed", "sensor", "view"]
    states = GaugeMetricFamily(
        "hypnod_sensor_state",
        "1 for a sensor's state in the last epoch.",
        labels=[*labels, "state"],
    )
    selection = GaugeMetricFamily(
        "hypnod_sensor_selected", "Whether staging uses a sensor.", labels=labels
    )
    for bed, figures in beds:
        for sensor, view, state, selected in figures.sensors:
            states.add_metric([bed, sensor, view, state], 1)
            selection.add_metric([bed, sensor, view], selected)
    yield from (states, selection)
