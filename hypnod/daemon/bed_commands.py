"""What a bed does on `new`, `end`, `lights-off` and `lights-on`."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Final, Literal

from pydantic import ValidationError

from hypnod.daemon.bed import Bed
from hypnod.daemon.marks import corrected, has_run_on, is_for_ended, mark_at, mark_now
from hypnod.errors import HypnodError
from hypnod.messages import NightCommand, NightReply
from hypnod.sources.payloads import Refused
from hypnod.store.nights import Mark
from hypnod.store.records import CommandRecord

_REMEMBERED_COMMANDS: Final = 10

log = logging.getLogger(__name__)


def command_of(payload: bytes) -> NightCommand:
    """JSON, or the bare word that a button sends."""
    text = payload.decode(errors="replace").strip()
    try:
        if text.startswith("{"):
            return NightCommand.model_validate_json(text)
        return NightCommand.model_validate({"action": text.strip('"').lower()})
    except ValidationError:
        raise Refused("command", "a command is new, end, lights-off or lights-on") from None


def run_command(bed: Bed, record: CommandRecord) -> None:
    state, command = bed.state, command_of(record.payload)
    key = record.packet_id, record.payload
    if record.redelivered and key in state.commands:
        return
    state.commands = [*state.commands[1 - _REMEMBERED_COMMANDS :], key]
    night, done = None, True
    if command.action == "new" or command.action == "end":
        night, detail = _end_night(bed, command.action, record)
    elif command.action == "lights-off" and not (bed.nights.open or command.at):
        state.lights_off_s = record.wall_s
        until_s = record.wall_s + bed.plan.idle_end_s
        bed.site.tell(bed.site.ward.await_lights_off, bed.name, record.wall_s, until_s)
        detail = "no night is open yet; the next one starts with the lights off"
    elif command.action == "lights-on" and state.lights_off_s and not command.at:
        state.lights_off_s = None
        bed.site.tell(bed.site.ward.await_lights_off, bed.name, None)
        detail = "no night is open; the lights-off that waited for one is taken back"
    else:
        try:
            night, detail = _mark(bed, command, record.arrived_s)
        except HypnodError as error:
            done, detail = False, str(error)
    log.info("%s: `%s` from %s: %s", bed.name, command.action, record.origin, detail)
    reply = NightReply(
        bed=bed.name,
        action=command.action,
        request=command.request,
        done=done,
        night=night,
        detail=detail,
    )
    state.replies.append(reply.model_dump_json())
    bed.site.to_save.add(bed.name)


def correct_marks(bed: Bed | None, night_id: str, marks: Mapping[Mark, datetime | None]) -> None:
    if bed is None or (run := bed.nights.open) is None or run.night.id != night_id:
        raise HypnodError("the night is not open in this daemon")
    reached = run.night.start + timedelta(seconds=bed.timeline.position_s(bed.time_s))
    bed.nights.update(corrected(run.night, marks, reached))


def _end_night(
    bed: Bed, action: Literal["new", "end"], record: CommandRecord
) -> tuple[str | None, str]:
    state, nights, before = bed.state, bed.nights, bed.nights.last
    bed.timeline.end_night(action, record.arrived_s)
    night = nights.last.id if nights.last and nights.last is not before else None
    if night is None and before and before.ended_by in {"idle", "end"} - {action}:
        # The next night is not this one's continuation after a dropout.
        nights.update(replace(before, ended_by=action))
    state.lights_off_s, state.went_silent, state.markers = None, False, []
    bed.has_played |= bed.sources.played and action == "end"
    bed.site.tell(bed.site.ward.commanded, bed.name, action, record.wall_s)
    detail = f"ended {night}" if night else "no night was open"
    return night, detail + ("" if bed.has_played else "; the next sample starts a new night")


def _mark(bed: Bed, command: NightCommand, time_s: float) -> tuple[str, str]:
    """Returns the night's id, and what was done."""
    mark: Mark = "lights_off" if command.action == "lights-off" else "lights_on"
    run, last = bed.nights.open, bed.nights.last
    night = run.night if run else None
    position_s = bed.timeline.position_s(time_s) if run else 0.0
    if last and command.at:
        night = last if night is None or is_for_ended(mark, command.at, last, night) else night
    elif last and not night and last.ended_by != "new" and not last.lights_on:
        night = last
    elif last and night and mark == "lights_on" and has_run_on(night, position_s, last):
        if last.lights_on:
            raise HypnodError(f"{last.id} has ended, and has its lights-on already")
        night = last
    if night is None:
        raise HypnodError("no night is open")
    reached = night.end or night.start + timedelta(seconds=position_s)
    if command.at:
        night, text = mark_at(night, mark, command.at, reached)
    else:
        night, text = mark_now(night, mark, reached)
    bed.nights.update(night, mark)
    return night.id, text
