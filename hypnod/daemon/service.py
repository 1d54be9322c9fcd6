"""The daemon's life: start, reload, stop."""

import asyncio
import gc
import hashlib
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, closing, suppress
from typing import Final

from threadpoolctl import threadpool_limits

from hypnod.config.settings import Settings
from hypnod.daemon import clock, outlets
from hypnod.daemon.inbox import Inbox
from hypnod.daemon.logs import log_link, to_the_journal
from hypnod.daemon.loop import StagingLoop
from hypnod.daemon.metrics import Metrics
from hypnod.daemon.mqtt.account import Account
from hypnod.daemon.mqtt.link import Link
from hypnod.daemon.mqtt.outbox import Outbox
from hypnod.daemon.mqtt.receiver import Receiver
from hypnod.daemon.plans import (
    CANNOT_WORK,
    Plan,
    check_beds,
    check_secrets,
    fixed_changes,
    leaving_bed,
)
from hypnod.daemon.roster import Roster
from hypnod.daemon.runner import Runner
from hypnod.daemon.site import Site
from hypnod.daemon.systemd import notify, notify_reloading
from hypnod.daemon.web.health import Health
from hypnod.daemon.web.server import serve_http
from hypnod.daemon.web.ward import Ward
from hypnod.daemon.worker import Worker
from hypnod.errors import HypnodError
from hypnod.messages import Topics
from hypnod.models.bundle import load_model
from hypnod.store.copies import damage_alert
from hypnod.store.database import refuse_upgrade_beside_a_daemon
from hypnod.store.shards import BedLocks, Shard
from hypnod.web.access import Access
from hypnod.web.keys import stored_key

POLL_S: Final = 0.25
FIRST_CONNECTION_S: Final = 1
SHUTDOWN_STEP_S: Final = 3

log = logging.getLogger(__name__)


class Service:
    """`read_again` gives the settings on a reload."""

    def __init__(
        self, settings: Settings, read_again: Callable[[], Settings], shard: Shard
    ) -> None:
        self._first = self._settings = settings
        self._read_again, self._shard = read_again, shard
        self.http_port = settings.http.port + shard.index
        self.ward = Ward()
        self.ready = asyncio.Event()
        self.stop = asyncio.Event()
        self._reload_wanted = asyncio.Event()
        self._reloading = asyncio.Lock()
        self._store_alert: str | None = None
        self._reload_error: str | None = None
        self._has_broker = settings.mqtt.embedded and shard.index == 0

    async def run(self, subscriber: AbstractAsyncContextManager[None] | None = None) -> None:
        """Run until stopped, or until all beds have finished playback and all is delivered.

        A `subscriber` is entered as soon as the embedded broker listens, before any result.
        """
        os.umask(0o077)
        loop, settings = asyncio.get_running_loop(), self._settings
        loop.add_signal_handler(signal.SIGHUP, self._reload_wanted.set)
        for stop in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop, self.stop.set)
        check_secrets(settings)
        checked = check_beds(settings, self._shard, {})
        # One bed that cannot work stops no other.
        if checked and all(one.fault for one in checked):
            # The cause names a file, maybe after a patient: keep it out of the systemd journal.
            why = CANNOT_WORK if to_the_journal() else checked[0].fault
            raise HypnodError(f"beds.{checked[0].plan.name}: {why}")
        refuse_upgrade_beside_a_daemon(settings.state_dir)
        async with AsyncExitStack() as stack:
            worker = Worker(settings.state_dir, self._shard)
            locks = stack.enter_context(closing(BedLocks(settings.state_dir)))
            await stack.enter_async_context(worker)
            locks.claim(self._shard)
            locks.take_all(one.plan.name for one in checked)
            self._assemble(worker, locks)
            roster, link = self._roster, self._link
            removed = await worker.call(worker.writer.stored_beds) - settings.beds.keys()
            leaving = [leaving_bed(name, settings) for name in sorted(removed) if locks.take(name)]
            beds = await roster.add(checked, leaving)
            self._configure()
            await self._listen(stack, subscriber)
            async with asyncio.TaskGroup() as tasks:
                jobs = self._runner.run(link.caught_up), link.run(self._outbox.deliver)
                running = [tasks.create_task(job) for job in jobs]
                with suppress(TimeoutError):
                    await asyncio.wait_for(link.tried.wait(), FIRST_CONNECTION_S)
                for bed in beds:
                    roster.start(bed)
                self._announce()
                await self._serve()
                failed = [bed.name for bed in roster.beds.values() if bed.failed]
                await self._shut_down()
                for task in running:
                    task.cancel()
        if failed and not self.stop.is_set():
            raise HypnodError(f"could not play all of {', '.join(failed)}: see the log")

    def _assemble(self, worker: Worker, locks: BedLocks) -> None:
        settings, shard, model = self._settings, self._shard, load_model(self._settings.model)
        # The other cores are for the event loop, the broker and other shards.
        threadpool_limits(1)
        topics, metrics = Topics(settings.mqtt.prefix), Metrics(model.id)
        # Both ids survive a restart, as the broker's session must.
        place = (socket.gethostname(), settings.state_dir.resolve())
        client_id = f"hypnod-{_digest((*place, settings.mqtt.prefix, shard))}"
        later, writer = asyncio.get_running_loop().call_soon_threadsafe, worker.writer
        self._site = site = Site(
            model=model,
            selection=settings.selection,
            state_dir=settings.state_dir,
            topics=topics,
            daemon_topic=topics.daemon(shard.name),
            daemon_id=_digest(place),
            home_assistant=settings.mqtt.home_assistant,
            writer=writer,
            metrics=metrics,
            ward=self.ward,
            publish=lambda topic, payload: later(self._link.send_once, topic, payload),
        )
        memory_bytes = settings.queue_mb * 1e6
        inbox = Inbox(topics, site.daemon_id, memory_bytes, clock.now)
        self._staging = staging = StagingLoop(site, memory_bytes, worker.on_event_loop)
        self._runner = runner = Runner(staging, inbox, worker)
        self._roster = Roster(staging, inbox, runner, worker, locks)
        self._outbox = Outbox(worker, metrics)
        self.access = Access(settings.http, lambda: stored_key(settings.state_dir))
        self._account = Account(settings.mqtt)
        self._link = link = Link(
            settings.mqtt,
            Receiver(inbox.receive, runner.stored),
            client_id=client_id,
            status_topic=site.daemon_topic,
            model=model.id,
            packet_bytes=settings.limits.packet_bytes,
        )
        metrics.readings |= {
            "waiting_epochs": lambda: staging.waiting_epochs,
            "outbox_messages": lambda: writer.depth,
            "journal_bytes": lambda: sum(b.figures.unstaged_bytes for b in staging.beds.values()),
            "broker_connected": lambda: bool(link.connection),
            "store_writable": lambda: not writer.failure,
            "store_damaged": lambda: bool(self._store_alert),
            "store_errors": lambda: writer.errors,
            "unsaved_dropped": lambda: writer.forgotten,
            "unjournaled_messages": lambda: runner.unlogged,
        }

    async def _listen(
        self, stack: AsyncExitStack, subscriber: AbstractAsyncContextManager[None] | None
    ) -> None:
        settings = self._settings
        if self._has_broker:
            from hypnod.daemon.mqtt.embedded import embedded_broker

            broker = embedded_broker(
                self._account, settings.limits.packet_bytes, self._link.receiver
            )
            await stack.enter_async_context(broker)
        if subscriber:
            await stack.enter_async_context(subscriber)
        server = serve_http(
            settings.http,
            self.http_port,
            registry=self._site.metrics.registry,
            health=self._health,
            ward=self.ward,
            state_dir=settings.state_dir,
            ready=self.ready,
            access=self.access,
            command=self._runner.command,
            correct_open=self._runner.correct_open,
        )
        await stack.enter_async_context(server)

    def _configure(self) -> None:
        """A shard subscribes to its own beds. The embedded broker hands on their signals."""
        beds, topics = self._roster.beds, self._site.topics
        devices = {name: bed.plan.bed.device_topics for name, bed in beds.items()}
        self._link.receiver.listen(topics, devices, to_any_bed=not self._shard.name)
        signals = [] if self._has_broker else self._link.receiver.filters
        # The beds' statuses show whether another daemon has any of them.
        self._link.listen([*signals, topics.status("+")])
        self._staging.retention_days = self._settings.retention_days
        sensors = {name: bed.sensors for name, bed in self._settings.beds.items() if name in beds}
        self.ward.configure(sensors, {name for name, bed in beds.items() if bed.sources.mqtt})
        self._check_store()

    def _announce(self) -> None:
        # A full collection walks all that was imported, and stalls the event loop for 0.1 s.
        gc.freeze()
        gc.set_threshold(20_000)
        beds, text = len(self._roster.beds), "ready: beds %d, model %s, page and metrics on %s:%d"
        log.info(text, beds, self._site.model.id, self._first.http.host, self.http_port)
        log_link(log, self.access.link(self.http_port))
        notify("READY=1", f"STATUS=beds: {beds}")
        self.ready.set()

    def _health(self) -> Health:
        return Health(
            progressing=not self._runner.watchdog.stalled,
            store_writable=self._site.writer.failure is None,
            broker_connected=self._link.connection is not None,
            reload_error=self._reload_error,
            store_alert=self._store_alert,
            lacks_outlets=bool(outlets.faults),
        )

    def _check_store(self) -> None:
        was, self._store_alert = self._store_alert, damage_alert(self._first.state_dir)
        if self._store_alert not in (None, was):
            log.error("%s", self._store_alert)

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            reloads = tasks.create_task(self._reload_on_demand())
            while not self.stop.is_set() and not await self._has_delivered_all():
                await asyncio.sleep(POLL_S)
                self._check_store()
                self.ward.report(self._health())
            # A reload that is under way ends first.
            async with self._reloading:
                reloads.cancel()

    async def _has_delivered_all(self) -> bool:
        if not await self._roster.have_played() or self._reloading.locked():
            return False
        # A shard without beds keeps running, since a reload may give it some.
        names = self._roster.beds or self._settings.beds
        only_play = all(Plan.of(name, self._settings).sources().played for name in names)
        return only_play and self._outbox.is_empty

    async def _reload_on_demand(self) -> None:
        while await self._reload_wanted.wait():
            self._reload_wanted.clear()
            async with self._reloading:
                notify_reloading()
                good = await self._reload()
                self._site.metrics.reloads["ok" if good else "failed"].inc()
                self._site.metrics.last_reload_successful.set(good)
                notify("READY=1", f"STATUS=beds: {len(self._roster.beds)}")

    async def _reload(self) -> bool:
        roster = self._roster
        try:
            settings = await asyncio.to_thread(self._read_again)
            check_secrets(settings, self._first)
            running = {name: bed.plan for name, bed in roster.beds.items()}
            working = {name: bed.plan for name, bed in roster.beds.items() if not bed.failed}
            checked = await asyncio.to_thread(check_beds, settings, self._shard, working)
            # A failed bed is retried. If it is unchanged and fails again, the reload goes on.
            checked = [e for e in checked if not (e.fault and running.get(e.plan.name) == e.plan)]
            if faulty := [one.plan.name for one in checked if one.fault]:
                raise HypnodError(f"beds.{faulty[0]}: {CANNOT_WORK}")
            roster.locks.take_all(one.plan.name for one in checked)
            self.access.update(settings.http)
            if self._account.update(settings.mqtt):
                self._link.log_in_again(self._account.mqtt)
        except (HypnodError, OSError) as error:
            log.error("the reload failed, and the old configuration stays: %s", error)
            self._reload_error = str(error)
            return False
        self._reload_error = None
        for key in fixed_changes(self._first, settings):
            log.warning("the change of `%s` takes effect at the next start", key)
        self._settings = settings
        gone = [name for name in roster.beds if name not in settings.beds]
        changed = [one.plan.name for one in checked if one.plan.name in roster.beds]
        await roster.remove(gone)
        for bed in await roster.add(checked):
            roster.start(bed)
        self._configure()
        added = len(checked) - len(changed)
        log.info("reloaded: beds added %d, changed %d, removed %d", added, len(changed), len(gone))
        return True

    async def _shut_down(self) -> None:
        """Store all that has arrived.

        What the broker does not take soon is sent at the next start.
        """
        notify("STOPPING=1")
        self._link.receiver.is_open = False
        await self._roster.stop_all()
        await asyncio.wait([self._runner.stored(urgent=True)], timeout=1)
        for step in (self._outbox.emptied, self._link.sign_off):
            if self._link.connection:
                with suppress(TimeoutError):
                    await asyncio.wait_for(step(), SHUTDOWN_STEP_S)
        writer = self._site.writer
        if writer.failure:
            log.error("stopping with results that could not be stored: %s", writer.failure)
        log.info("stopped, with %d messages in the outbox", writer.depth)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
