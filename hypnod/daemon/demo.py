"""The daemon with its embedded broker and one bed, watched by a subscriber in the terminal."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from rich.console import Console
from rich.live import Live
from rich.logging import RichHandler

from hypnod.client import Client
from hypnod.config.mqtt import MqttSettings
from hypnod.config.settings import BedSettings, HttpSettings, Settings
from hypnod.config.sources import LeadOff, ReplaySettings, SimulatedSettings
from hypnod.daemon.logs import start_logging
from hypnod.daemon.service import Service
from hypnod.daemon.terminal import NightView, epoch_line
from hypnod.errors import option
from hypnod.formats.recordings import open_recording
from hypnod.messages import DaemonStatus, StageMessage, Topics
from hypnod.reports.report import report_on
from hypnod.reports.stored import of_store
from hypnod.reports.wording import as_text
from hypnod.sensors.labels import Role
from hypnod.sensors.windowing import whole_epochs
from hypnod.store.shards import Shard
from hypnod.web.keys import open_browser

log = logging.getLogger(__name__)

BED: Final = "demo"
LASTS_S: Final = 60
SLOWEST: Final = 30
SIMULATED_HOURS: Final = 3
# Each lead-off shows for a few seconds at the demo's speed, and leaves no epoch unstaged.
LEAD_OFFS: Final = (
    LeadOff(view="ecg", from_min=54, to_min=64),
    LeadOff(view="eeg", from_min=92, to_min=97),
    LeadOff(view="resp", from_min=141, to_min=149),
)


def run_demo(
    recording: Path | None,
    speed: float | None,
    *,
    model: Path | None,
    sensors: Mapping[str, Role],
    units: Mapping[str, str],
    browser: bool,
    port: int | None,
    http_port: int | None,
    announce: Callable[[str], None],
) -> str:
    """Returns the night's report as text. An open ward page is also sent to the report."""
    duration_s = SIMULATED_HOURS * 3600.0
    if recording:
        duration_s = open_recording(recording, sensors=sensors, units=units).duration_s
    speed = speed or max(round(duration_s / LASTS_S), SLOWEST)
    source = (
        ReplaySettings(path=recording, speed=speed)
        if recording
        else SimulatedSettings(speed=speed, hours=SIMULATED_HOURS, lead_offs=LEAD_OFFS)
    )
    title = f"{'a recording' if recording else 'a SIMULATED patient'} at {speed:g}× real time"
    view = NightView(title, whole_epochs(duration_s))
    console = Console(highlight=False)
    handler = RichHandler(console=console, show_path=False) if console.is_terminal else None
    start_logging(logging.WARNING, handler)
    port = _free_port(port, MqttSettings().port)
    http_port = _free_port(http_port, HttpSettings().port, but_not=port)
    with TemporaryDirectory(prefix="hypnod-demo-") as state_dir:
        settings = Settings(
            mqtt=MqttSettings(embedded=True, port=port),
            http=HttpSettings(port=http_port),
            state_dir=Path(state_dir),
            model=model,
            beds={BED: BedSettings(sources=(source,), sensors=dict(sensors), units=dict(units))},
        )
        service = Service(settings, lambda: settings, Shard())
        service.ward.ends_on_report = True
        asyncio.run(service.run(_watching(service, settings, view, console, browser, announce)))
        if not view.messages:
            return "The demo was stopped before its first epoch."
        return as_text(report_on(of_store(settings.state_dir, BED)))


def _free_port(asked: int | None, usual: int, but_not: int | None = None) -> int:
    def bind(port: int) -> int:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])

    if (asked or usual) != but_not:
        with suppress(OSError):
            return bind(asked or usual)
    free = bind(0)
    if asked:
        log.warning("port %d cannot be had, so the demo takes %d", asked, free)
    return free


@asynccontextmanager
async def _watching(
    service: Service,
    settings: Settings,
    view: NightView,
    console: Console,
    browser: bool,
    announce: Callable[[str], None],
) -> AsyncIterator[None]:
    """Subscribe to the demo's broker as any user would, and show what arrives."""
    host, port = settings.mqtt.host, settings.mqtt.port
    page = f"http://{settings.http.host}:{settings.http.port}/"
    announce(
        f"Staging {view.title}. Research software, not a medical device.\n"
        f"  ward page  {service.access.link(service.http_port)}\n"
        f"  metrics    {page}metrics\n"
        f"  subscribe  mosquitto_sub -h {host} -p {port} -t '{Topics().stage('+')}'\n"
        f"         or  hypnod watch {option('port')} {port}"
    )

    async def show(client: Client) -> None:
        await service.ready.wait()
        if browser:
            open_browser(service.access.link(service.http_port, f"/#/{BED}"))
        async for message in client:
            if isinstance(message, StageMessage):
                view.messages.append(message)
                if not console.is_terminal:
                    print(epoch_line(message), flush=True)
            elif isinstance(message, DaemonStatus) and not message.live:
                return

    async with Client(host, port, bed=BED) as client:
        showing = asyncio.create_task(show(client))
        # If the display ends, for example on a closed pipe, the demo stops.
        showing.add_done_callback(lambda _: service.stop.set())
        with Live(view, console=console) if console.is_terminal else nullcontext():
            try:
                yield
                await asyncio.wait_for(showing, 10)
            finally:
                showing.cancel()
