"""Seeded mixtures of what clocks and networks do, and a summary of what came of each.

`golden.json` holds the summaries that release 0.2.0 gives.
"""

import random
import zlib
from dataclasses import replace

import numpy as np

from tests.support.bedside import ECG, EEG, YEAR, Bedside, at_once, device, in_time_order

SEEDS = range(60)
SECONDS = 300


def messages_of(sensor, chance):
    offset_s = chance.choice([0, 0, 0, 0, 3, -40, 600, -3 * 3600, -YEAR])
    jump_s, jump_at_s = chance.choice([0, 0, 0, 20, -3600, YEAR]), chance.uniform(40, 100)
    jitter_s = chance.choice([0, 0.05])

    def clock(time_s):
        return offset_s + jump_s * (time_s > jump_at_s) + chance.uniform(-jitter_s, jitter_s)

    block_s, crystal = chance.choice([0.5, 1, 1, 5]), chance.choice([1, 1, 1.0002])
    delay_s = chance.choice([0.05, 0.05, 1.5, 4])
    sent = device(sensor, SECONDS, block_s=block_s, clock=clock, delay_s=delay_s, crystal=crystal)
    from_s = chance.uniform(130, 160)
    until_s = from_s + chance.choice([0, 8, 70])
    kept = [one for one in sent if from_s <= one.at_s < until_s]
    live = [one for one in sent if not from_s <= one.at_s < until_s]
    buffer = at_once(kept, until_s + chance.choice([0, 20])) if chance.random() < 0.7 else []
    repeats = [replace(one, at_s=one.at_s + 3) for one in chance.sample(live[10:], 3)]
    return in_time_order(live, buffer, repeats)


def summary(seed):
    chance = random.Random(seed)
    bed = Bedside().hear(*(messages_of(sensor, chance) for sensor in (EEG, ECG)))
    traces = (np.nan_to_num(bed.trace(sensor), nan=-1).astype("<f4") for sensor in (EEG, ECG))
    return {
        "starts_s": [round(start_s, 2) for start_s in bed.starts_s],
        "closed_at_s": [round(time_s, 1) for time_s in bed.closed_at_s.values()],
        "samples": [zlib.crc32(trace.tobytes()) for trace in traces],
    }
