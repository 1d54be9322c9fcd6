"""Nights written to a store as the daemon writes them."""

from datetime import UTC, datetime, timedelta

from hypnod.messages import StageMessage, night_id
from hypnod.sensors.kinds import KINDS, VIEWS
from hypnod.store.changes import Change
from hypnod.store.nights import StoredNight
from hypnod.store.shards import Shard
from hypnod.store.writer import StoreWriter
from hypnod.terms import EPOCH_S, STAGES

START = datetime(2026, 3, 1, 23, tzinfo=UTC)
USUAL_VIEWS = [view for view in VIEWS if not KINDS[view].optional]


def stage_message(night, epoch, stage, **fields):
    start = night.start + timedelta(seconds=epoch * EPOCH_S)
    usual = {
        "id": f"{night.id}/{epoch}",
        "bed": night.bed,
        "night": night.id,
        "epoch": epoch,
        "start": start,
        "valid_until": start + timedelta(seconds=105),
        "stage": stage,
        "confidence": stage and 0.8,
        "reliable": stage is not None,
        "probabilities": stage and {name: 0.8 if name == stage else 0.05 for name in STAGES},
        "asleep": stage and (0.2 if stage == "W" else 0.95),
        "views": dict.fromkeys(USUAL_VIEWS, "observed" if stage else "missing"),
        "sensors": dict.fromkeys(("C4-M1", "II", "flow"), "ok" if stage else "missing"),
        "simulated": night.simulated,
        "model": "test-0",
    }
    return StageMessage(**(usual | fields))


def sure(stage, share=0.98, **fields):
    """The fields of an epoch whose stage has that probability."""
    probabilities = {name: share if name == stage else (1 - share) / 4 for name in STAGES}
    asleep = 1 - probabilities["W"]
    usual = {"label": stage, "confidence": share, "probabilities": probabilities, "asleep": asleep}
    return {"stage": stage} | usual | fields


def store_night(
    state_dir, stages, *, bed="bed-1", start=START, markers=(), hindsight=None, **night_fields
):
    """Store one night and return its id.

    `stages` is a list, or a dict by epoch number, of stages, None, or dicts of message fields.
    """
    stages = stages if isinstance(stages, dict) else dict(enumerate(stages))
    end = start + timedelta(seconds=(max(stages, default=-1) + 1) * EPOCH_S)
    night = StoredNight(night_id(bed, start), bed, start, **({"end": end} | night_fields))
    changes = [Change(bed, night=night, markers=markers, hindsight=hindsight)]
    for number, stage in stages.items():
        fields = stage if isinstance(stage, dict) else {"stage": stage}
        payload = stage_message(night, number, **fields).model_dump_json()
        changes.append(Change(bed, night=night, epoch=(number, payload)))
    writer = StoreWriter(state_dir, Shard())
    writer.commit(changes)
    writer.close()
    return night.id
