"""One night's stage messages as the demo draws them in a terminal."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Final

from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.panel import Panel
from rich.text import Text

from hypnod.messages import StageMessage
from hypnod.terms import EPOCH_S, STAGES, Stage

# In the order of a hypnogram's rows.
_STAGES: Final[dict[Stage, tuple[str, str]]] = {
    "W": ("awake", "yellow"),
    "R": ("REM sleep", "magenta"),
    "N1": ("drowsy", "cyan"),
    "N2": ("light sleep", "bright_blue"),
    "N3": ("deep sleep", "blue"),
}
_LABEL: Final = 10


def _elapsed(epochs: int) -> str:
    return str(timedelta(seconds=epochs * EPOCH_S))


def epoch_line(message: StageMessage) -> str:
    verdict = "no stage"
    if message.stage:
        doubt = "" if message.reliable else " (unreliable)"
        verdict = f"{message.stage:2} {message.confidence:4.0%}{doubt}"
    sensors = ", ".join(f"{name} {state}" for name, state in message.sensors.items())
    imputed = [view for view, state in message.views.items() if state == "imputed"]
    return (
        f"epoch {message.epoch:3}  {_elapsed(message.epoch)}  {verdict:20}  {sensors}"
        + (f"; imputed: {', '.join(imputed)}" if imputed else "")
        + ("  [simulated]" if message.simulated else "")
    )


@dataclass
class NightView:
    title: str
    epochs: int
    """How many there will be."""
    messages: list[StageMessage] = field(default_factory=list)

    def summary(self) -> str:
        counts = Counter(message.stage for message in self.messages)
        minutes = ", ".join(f"{stage} {counts[stage] * EPOCH_S / 60:g}" for stage in STAGES)
        gaps = f", no stage {counts[None] * EPOCH_S / 60:g}" if counts[None] else ""
        return f"{len(self.messages)} epochs of {self.title}. Minutes: {minutes}{gaps}."

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Rich draws from a thread of its own.
        messages = self.messages.copy()
        lines = [Text("Loading the model, then waiting for the first 30 s of signal.")]
        if messages:
            columns = max(options.max_width - _LABEL - 4, 1)
            block = "#" if options.ascii_only else "█"
            lines = [*_present(messages[-1]), Text(), *self._hypnogram(messages, columns, block)]
        progress = f"{_elapsed(len(messages))} of {_elapsed(self.epochs)}"
        yield Panel(Group(*lines), title=Text(self.title), subtitle=progress)

    def _hypnogram(self, messages: list[StageMessage], columns: int, block: str) -> list[Text]:
        """A column shows the commonest stage of its epochs."""
        spans = (
            (column * self.epochs // columns, (column + 1) * self.epochs // columns)
            for column in range(columns)
        )
        groups = [messages[first : max(stop, first + 1)] for first, stop in spans]
        stages = [Counter(m.stage for m in group).most_common(1)[0][0] for group in groups if group]
        rows = [
            _row(stage, ("".join(block if shown == stage else " " for shown in stages), colour))
            for stage, (_, colour) in _STAGES.items()
        ]
        imputed = (any("imputed" in m.views.values() for m in group) for group in groups)
        return [*rows, _row("imputed", ("".join("~" if it else " " for it in imputed), "red"))]


def _present(message: StageMessage) -> list[Text]:
    stage = _row("stage", ("none: no sensor is usable", "bold red"))
    if message.stage:
        words, colour = _STAGES[message.stage]
        stage = _row(
            "stage",
            (f"{message.stage} {words}", f"bold {colour}"),
            (f"confidence {message.confidence:.0%}", ""),
            ("reliable", "green") if message.reliable else ("unreliable", "red"),
        )
    odds = [(f"{name} {p:4.0%}", "") for name, p in (message.probabilities or {}).items()]
    return [
        stage,
        _row("odds", *odds),
        _row("sensors", *(_state(name, state) for name, state in message.sensors.items())),
        _row("views", *(_state(view, state) for view, state in message.views.items())),
    ]


def _state(name: str, state: str) -> tuple[str, str]:
    return f"{name} {state}", "green" if state in ("ok", "observed") else "bold red"


def _row(label: str, *cells: tuple[str, str]) -> Text:
    return Text.assemble((f"{label:{_LABEL}}", "dim"), Text("   ").join(Text(*c) for c in cells))
