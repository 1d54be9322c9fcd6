"""Messages as `watch` and the demo show them in a terminal."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Final

from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.panel import Panel
from rich.text import Text

from hypnod.client import Client, Message, Revision
from hypnod.daemon import words
from hypnod.messages import BedStatus, DaemonStatus, Event, NowMessage, SensorsMessage, StageMessage
from hypnod.sensors.kinds import VIEWS
from hypnod.terms import EPOCH_S, GROUPS, Stage, StageGroup

# In the order of a hypnogram's rows.
_COLOURS: Final[dict[Stage, str]] = {
    "W": "yellow",
    "R": "magenta",
    "N1": "cyan",
    "N2": "bright_blue",
    "N3": "blue",
}
_LABEL: Final = 10


def _elapsed(epochs: int) -> str:
    return str(timedelta(seconds=epochs * EPOCH_S))


def epoch_line(message: StageMessage) -> str:
    facts = [*words.vitals(message), *words.remarks(message)]
    simulated = ["[simulated]"] if message.simulated else []
    parts = [f"epoch {message.epoch:3}", _elapsed(message.epoch), f"{words.verdict(message):25}"]
    return "  ".join([*parts, *facts, *simulated]).rstrip()


def message_line(message: Message, client: Client) -> str:
    """Any message, as `watch` prints it."""
    now = f"{datetime.now():%H:%M:%S}"
    match message:
        case DaemonStatus():
            return f"{now}  a daemon is {'live' if message.live else 'gone'}"
        case BedStatus():
            parts = [f"status: {message.state}"]
        case SensorsMessage():
            parts = [f"using {', '.join(message.selected) or 'no sensor'}"]
        case StageMessage():
            parts = _of_stage(message)
        case Revision():
            parts = ["revised:", *_of_stage(message.revised)]
        case NowMessage():
            flags = {"arousal": message.arousal, "cue": message.cue}
            parts = [f"now: {message.label or 'no stage'}", *(f for f, on in flags.items() if on)]
        case Event():
            parts = [_of_event(message), f"since {message.since.astimezone():%H:%M:%S}"]
    if getattr(message, "simulated", False):
        parts.append("(simulated)")
    if isinstance(message, StageMessage | Event) and not client.is_current(message):
        start = message.since if isinstance(message, Event) else message.start
        parts.append(f"(not current: {start.astimezone():%Y-%m-%d %H:%M:%S})")
    return "  ".join([now, message.bed, *parts])


def _of_stage(message: StageMessage) -> list[str]:
    result = f"epoch {message.epoch:<4} {words.verdict(message)}"
    return [result, *words.vitals(message), *words.remarks(message)]


def _of_event(event: Event) -> str:
    text = f"event: {event.kind.replace('_', ' ')}"
    if event.detail:
        return f"{text}: {event.detail}"
    if event.sensor is not None:
        return f"{text}: {event.sensor}: {words.fault_name(event.state or 'unknown')}"
    if event.previous and not event.stage:
        return f"{text}: no longer sure of {event.previous}"
    return f"{text} to {event.stage}" if event.stage else text


@dataclass
class NightView:
    title: str
    epochs: int
    """The expected number of epochs."""
    messages: list[StageMessage] = field(default_factory=list)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Rich draws from a thread of its own.
        messages = self.messages.copy()
        lines = [Text("Loading the model, then waiting for the first 30 s of signal.")]
        if messages:
            columns = max(options.max_width - _LABEL - 4, 1)
            blocks = "#:" if options.ascii_only else "█░"
            lines = [*_present(messages[-1]), Text(), *self._hypnogram(messages, columns, blocks)]
        progress = f"{_elapsed(len(messages))} of {_elapsed(self.epochs)}"
        yield Panel(Group(*lines), title=Text(self.title), subtitle=progress)

    def _hypnogram(self, messages: list[StageMessage], columns: int, blocks: str) -> list[Text]:
        """Each column shows its epochs' commonest label, shaded over the stages that it allows."""
        spans = (
            (column * self.epochs // columns, (column + 1) * self.epochs // columns)
            for column in range(columns)
        )
        groups = [group for a, b in spans if (group := messages[a : max(b, a + 1)])]
        labels = [Counter(map(words.label_of, group)).most_common(1)[0][0] for group in groups]

        def cell(label: StageGroup | None, stage: Stage) -> str:
            if label is None or stage not in GROUPS[label]:
                return " "
            return blocks[0] if label == stage else "?" if label == "unsure" else blocks[1]

        rows = [
            _row(stage, ("".join(cell(label, stage) for label in labels), colour))
            for stage, colour in _COLOURS.items()
        ]
        lacks = "".join("~" if any(map(words.lacking, group)) else " " for group in groups)
        return [*rows, _row(f"no {words.title_of(VIEWS[0])}", (lacks, "red"))]


def _present(message: StageMessage) -> list[Text]:
    colour = _COLOURS.get(message.stage, "") if message.stage else "red"
    doubts = [("unreliable", "red")] if message.stage and not message.reliable else []
    if message.stage and (without := words.lacking(message)):
        doubts.append((f"no {without}", "red"))
    odds = [(f"{name} {p:4.0%}", "") for name, p in (message.probabilities or {}).items()]
    sensors = [
        (f"{name}: {words.fault_name(state)}", "green" if state == "ok" else "bold red")
        for name, state in message.sensors.items()
    ]
    return [
        _row("label", (" ".join(words.verdict(message).split()), f"bold {colour}"), *doubts),
        _row("odds", *odds),
        _row("vitals", *((text, "") for text in words.vitals(message))),
        _row("sensors", *sensors),
    ]


def _row(label: str, *cells: tuple[str, str]) -> Text:
    return Text.assemble((f"{label:{_LABEL}}", "dim"), Text("   ").join(Text(*c) for c in cells))
