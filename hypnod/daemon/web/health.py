"""How the daemon as a whole is doing, for `/healthz` and the page."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Health:
    progressing: bool = True
    store_writable: bool = True
    broker_connected: bool = True
    store_alert: str | None = None
    """What happened to a damaged store, and the way forward."""
    reload_error: str | None = None
    """Why the last reload failed, if it did."""
    lacks_outlets: bool = False

    def status(self, *, overloaded: bool) -> str:
        """Only `failing` is a reason to restart the daemon."""
        if not (self.progressing and self.store_writable):
            return "failing"
        is_well = self.broker_connected and not (
            overloaded or self.store_alert or self.lacks_outlets
        )
        return "ok" if is_well else "degraded"

    def troubles(self, *, is_slow: bool) -> dict[str, tuple[str, str]]:
        """Each trouble's text and remedy, by kind, the most serious first."""
        every = {
            "stalled": (not self.progressing, "Staging has stalled", "Restart the daemon."),
            "broker": (
                not self.broker_connected,
                "The MQTT broker is unreachable",
                "No signal can come through it, and results wait here. Check the broker.",
            ),
            "store": (not self.store_writable, "Results cannot be stored", "Is the disk full?"),
            "damage": (bool(self.store_alert), "The store was damaged", self.store_alert or ""),
            "overload": (
                is_slow,
                "The daemon is overloaded",
                "More signal comes than it can stage, so results are late.",
            ),
            "reload": (
                bool(self.reload_error),
                "The configuration could not be reloaded",
                f"The old one is still in force. {self.reload_error}",
            ),
            "outlets": (
                self.lacks_outlets,
                "Some LSL outlets could not be opened",
                "The log says why, for each bed.",
            ),
        }
        return {kind: (text, remedy) for kind, (holds, text, remedy) in every.items() if holds}
