"""The page's alerts, as `/healthz` and Prometheus get them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hypnod.daemon.web.alerts import BY_HARM
from hypnod.daemon.web.ward import Ward


def health_report(ward: Ward) -> dict[str, Any]:
    """The body of `/healthz`. Any host name may request it, so it names no bed."""
    health, now_s = ward.health, ward.clock()
    kinds = [{alert.kind for alert in ward.alerts(name)} for name in ward.beds]
    beds_with = Counter(kind for of_bed in kinds for kind in of_bed)
    overloaded = beds_with["overload"] > 0
    return {
        "status": health.status(overloaded=overloaded),
        "progressing": health.progressing,
        "store_writable": health.store_writable,
        "broker_connected": health.broker_connected,
        "store_damaged": bool(health.store_alert),
        "overloaded": overloaded,
        "beds_overloaded": beds_with["overload"],
        "beds_catching_up": sum(bed.behind_s(now_s) is not None for bed in ward.beds.values()),
        "beds_with_alerts": sum(map(bool, kinds)),
        "bed_alerts": {kind: beds_with[kind] for kind in BY_HARM if beds_with[kind]},
        "daemon_alerts": [alert.kind for alert in ward.own_alerts()],
    }


class AlertMetrics(Collector):
    """Collect it on the event loop, which is the only thread that may read the ward."""

    def __init__(self, ward: Ward) -> None:
        self._ward = ward

    def collect(self) -> Iterator[Metric]:
        ward, now_s = self._ward, self._ward.clock()
        alerts = GaugeMetricFamily(
            "hypnod_bed_alerts", "How many alerts of a kind a bed has.", labels=["bed", "kind"]
        )
        overloaded = GaugeMetricFamily(
            "hypnod_overloaded",
            "Whether a bed is over its rate limit, or its signal waits long to be staged.",
            labels=["bed"],
        )
        behind = GaugeMetricFamily(
            "hypnod_behind_seconds",
            "The age of the last staged signal, while catching up.",
            labels=["bed"],
        )
        for name, bed in ward.beds.items():
            kinds = Counter(alert.kind for alert in ward.alerts(name))
            for kind, count in kinds.items():
                alerts.add_metric([name, kind], count)
            overloaded.add_metric([name], "overload" in kinds)
            behind.add_metric([name], bed.behind_s(now_s) or 0)
        own = GaugeMetricFamily(
            "hypnod_daemon_alerts", "1 for each of the daemon's own alerts.", labels=["kind"]
        )
        for alert in ward.own_alerts():
            own.add_metric([alert.kind], 1)
        yield from (alerts, overloaded, behind, own)
