"""A ward that is fed directly, on a clock that moves only when told to."""

import asyncio
import math
import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial

import numpy as np
from prometheus_client import CollectorRegistry

from hypnod.config.settings import HttpSettings
from hypnod.daemon.web import state
from hypnod.daemon.web.health import Health
from hypnod.daemon.web.server import serve_http
from hypnod.daemon.web.ward import Ward
from hypnod.messages import BedStatus, Event, NightReply, night_id
from hypnod.sensors.signals import Block, Sensor
from hypnod.store.nights import StoredNight, at
from hypnod.terms import GROUPS
from hypnod.web.access import Access
from tests.support.nights import START, stage_message
from tests.support.processes import free_port

EEG, ECG, BELT = Sensor("C4-M1", "eeg", 100), Sensor("II", "ecg", 100), Sensor("flow", "resp", 25)
SENSORS = (EEG, ECG, BELT)
WELL = Health(progressing=True, store_writable=True, broker_connected=True)
NO_BROKER = Health(progressing=True, store_writable=True, broker_connected=False)
NO_EEG = {"views": {"eeg": "imputed", "ecg": "observed", "resp": "observed"}}
VITALS = {"heart_rate_bpm": 61.6, "breath_rate_per_min": 14.2, "spo2_percent": 96.0}


def labelled(label, **fields):
    """The fields of a result with this label."""
    stage = label and GROUPS[label][-1]
    return {"stage": stage, "label": label, "vitals": VITALS if label else {}} | fields


def waves(sensor, start_s):
    """One second that is neither flat nor clipped."""
    time_s = start_s % 3600 + np.arange(sensor.rate_hz) / sensor.rate_hz
    hiss = np.random.default_rng(int(start_s)).normal(size=len(time_s))
    if sensor.kind == "ecg":
        return np.exp(-(((time_s % 0.93 - 0.3) / 0.015) ** 2)) + 0.01 * hiss
    if sensor.kind == "resp":
        return np.sin(1.5 * time_s) + 0.005 * hiss
    return 25 * np.sin(9 * time_s) + 12 * np.sin(41 * time_s) + 3 * hiss


class Scene:
    """It plays the daemon's part, with a list of messages for a store."""

    def __init__(self, *beds, **configured):
        self.now = START.timestamp()
        self.nights, self.commands, self.health = {}, [], WELL
        self.roles = {bed: configured.get(bed, {}) for bed in beds}
        self.stored, self.blocks = defaultdict(list), defaultdict(list)
        self.troubles = {}
        self._start({})

    def _start(self, saved):
        self.ward = Ward(lambda: self.now)
        for bed in reversed(self.roles):
            night = self.nights.get(bed)
            state = "waiting" if not night else "ended" if night.end else "live"
            self.ward.add(self._status(bed, state), saved.get(bed), partial(self.read_last, bed))
            if night:
                self.ward.night(bed, night)
            for message in self.stored[bed]:
                self.ward.show(message)
        self.ward.configure(self.roles, on_broker=self.roles)
        for (bed, key), (text, remedy) in self.troubles.items():
            self.ward.trouble(bed, key, text, remedy)
        self.ward.report(self.health)

    def restart(self, down_s=0):
        """Nothing survives but what the ward gave to be stored, and the stored messages."""
        saved = {bed: self.ward.save(bed) for bed in self.roles}
        self.now += down_s
        self._start(saved)

    def read_last(self, bed, name, seconds):
        blocks = self.blocks[bed, name][-math.ceil(seconds) :]
        if not blocks:
            return None
        samples = np.concatenate([block.samples for block in blocks])
        return Block(blocks[0].sensor, blocks[0].start_s, samples)

    def _status(self, bed, state):
        night = self.nights[bed].id if state in ("live", "silent") else None
        fields = {"since": at(self.now), "simulated": False, "daemon_topic": ""}
        return BedStatus(bed=bed, state=state, night=night, **fields)

    def status(self, bed, state):
        self.ward.show(self._status(bed, state))

    def trouble(self, bed, key, text, remedy=""):
        self.troubles[bed, key] = text, remedy
        self.ward.trouble(bed, key, text, remedy)

    def begin(self, bed):
        self.nights[bed] = StoredNight(night_id(bed, at(self.now)), bed, at(self.now))
        self.ward.night(bed, self.nights[bed])
        self.status(bed, "live")

    def change(self, bed, **fields):
        self.nights[bed] = replace(self.nights[bed], **fields)
        self.ward.night(bed, self.nights[bed])

    def end(self, bed, cause):
        self.change(bed, end=at(self.now), ended_by=cause)
        self.status(bed, "ended")

    def send(self, seconds, *beds, sensors=SENSORS, signal=waves):
        for _ in range(seconds):
            self.now += 1
            for sensor in sensors if beds else ():
                block = Block(sensor, self.now - 1, signal(sensor, self.now - 1))
                for bed in beds:
                    self.blocks[bed, sensor.name].append(block)
                    self.ward.hear(bed, sensor, 1, self.now)

    def show(self, message):
        self.stored[message.bed].append(message)
        self.ward.show(message)

    def stage(self, bed, label, epoch=None, late_s=0, night=None, **fields):
        """By default the next epoch, whose signal has just ended."""
        latest = self.ward.beds[bed].latest
        epoch = (latest.epoch + 1 if latest else 0) if epoch is None else epoch
        fields["valid_until"] = at(self.now - late_s) + timedelta(seconds=75)
        self.show(stage_message(night or self.nights[bed], epoch, **labelled(label, **fields)))

    def sleep(self, bed, label="N2", **fields):
        """A night's first epoch."""
        self.begin(bed)
        self.send(30, bed)
        self.stage(bed, label, **fields)

    def event(self, bed, kind, ago_s=0):
        times = {"since": at(self.now - ago_s), "valid_until": at(self.now + 75)}
        whose = {"bed": bed, "night": self.nights[bed].id, "simulated": False, "sensor": BELT.name}
        self.show(Event(id=kind, epoch=0, kind=kind, duration_s=ago_s, **times, **whose))

    def report(self, health):
        self.health = health
        self.ward.report(health)

    async def command(self, bed, action, origin):
        self.commands.append((bed, action))
        return self.obey(bed, action)

    async def correct_open(self, bed, night, marks):
        self.change(bed, **marks)

    def obey(self, bed, action):
        night = self.ward.beds[bed].status.night
        if action in ("new", "end"):
            if night:
                self.end(bed, action)
            self.ward.commanded(bed, action, self.now)
        elif night:
            self.change(bed, **{action.replace("-", "_"): at(self.now)})
        else:
            self.ward.await_lights_off(bed, self.now, self.now + 1800)
        fields = {"request": None, "done": True, "night": night, "detail": "done"}
        return NightReply(bed=bed, action=action, **fields)

    def bed(self, name):
        return state.describe(self.ward, name)

    def needs(self, name):
        return [alert.text for alert in self.ward.alerts(name)]

    def sensors(self, name):
        return {sensor.name: sensor.text for sensor in self.bed(name)["sensors"]}

    @contextmanager
    def served(self, state_dir, **http):
        """Serve it from a thread. Yields the page's address."""
        settings, port = HttpSettings(**{"open": True} | http), free_port()
        self.access, self._loop = Access(settings), asyncio.new_event_loop()
        thread = threading.Thread(target=self._loop.run_forever)
        ready = asyncio.Event()
        ready.set()
        parts = {"ward": self.ward, "access": self.access, "command": self.command, "ready": ready}
        server = serve_http(
            settings,
            port,
            registry=CollectorRegistry(),
            health=lambda: self.health,
            state_dir=state_dir,
            correct_open=self.correct_open,
            **parts,
        )
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(server.__aenter__(), self._loop).result()
            yield f"http://127.0.0.1:{port}/"
        finally:
            asyncio.run_coroutine_threadsafe(
                server.__aexit__(None, None, None), self._loop
            ).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            self._loop.close()

    @contextmanager
    def held(self):
        """The server stands still, so that the ward can be changed from this thread."""
        entered, released = threading.Event(), threading.Event()
        self._loop.call_soon_threadsafe(lambda: (entered.set(), released.wait()))
        entered.wait()
        try:
            yield
        finally:
            released.set()


def full_ward():
    """Twelve beds, in an order that is not the alphabet's, each in another state."""
    names = [f"bed-{number}" for number in range(1, 13)]
    scene = Scene(*names, **{"bed-4": {"F4-M1": "eeg"}})
    sending = [*names[:8], "bed-12"]
    for name in [*sending, "bed-9"]:
        scene.begin(name)
    scene.send(1, "bed-9")
    scene.status("bed-9", "silent")
    labels = ["N2", "N3", "sleep", "R", "W", "light", "unsure", None, "N2"]
    for _ in range(2):
        scene.send(30, *sending)
        for name, label in zip(sending[:7], labels, strict=False):
            sensors = {"C4-M1": "pops" if name in ("bed-3", "bed-7") else "ok"}
            sensors |= {"II": "ok", "flow": "ok"}
            without = NO_EEG if sensors["C4-M1"] != "ok" else {}
            scene.stage(name, label, sensors=sensors, **without)
        scene.stage("bed-8", "N2", late_s=133 * 60)
        scene.stage("bed-12", "N2")
    scene.event("bed-6", "breathing_pause_ongoing", ago_s=42)
    scene.ward.refuse("bed-10", "C4", "unit", "C4 is in 'counts', which is no voltage")
    return scene
