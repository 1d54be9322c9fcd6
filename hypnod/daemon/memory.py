"""Gives free memory back to the operating system.

Staging a backlog needs tens of megabytes for a moment. glibc keeps what is freed afterwards, and
small objects that stay alive break it up, so that each backlog would leave the process larger.
"""

import ctypes


def release_free_memory() -> None:
    """Other C libraries than glibc have no such call."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
