"""A made-up breathing signal."""

import numpy as np

RATE_HZ = 25


def breathing(seconds, *falls, per_min=15, sway_s=0):
    """Each fall is a start, a length, and the share of the breaths' size that is left.

    Without `sway_s`, by which they run early and late, the breaths are as regular as a machine's.
    """
    time_s = np.arange(seconds * RATE_HZ) / RATE_HZ
    size = np.ones(len(time_s))
    for start_s, duration_s, left in falls:
        size[(time_s >= start_s) & (time_s < start_s + duration_s)] *= left
    time_s = time_s + sway_s * np.sin(time_s / 5)
    noise = np.random.default_rng(0).normal(0, 0.02, len(time_s))
    return 2 + size * (np.sin(2 * np.pi * per_min / 60 * time_s) + noise)
