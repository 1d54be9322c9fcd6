"""The optional libraries behind sources and outlets that load native code."""

import platform
from types import ModuleType

from hypnod.errors import HypnodError
from hypnod.extras import import_extra


def no_native_library(name: str, remedy: str) -> HypnodError:
    """The loader reports a library for another processor as "no such file", which misleads."""
    return HypnodError(
        f"{name}'s native library is missing, or not built for this {platform.machine()} "
        f"machine: {remedy}"
    )


def import_pylsl() -> ModuleType:
    try:
        return import_extra("pylsl", "lsl", "LSL")
    # A library of another kind, or too old, loads and then lacks a function.
    except (RuntimeError, AttributeError):
        remedy = "install liblsl for it, and put its path in PYLSL_LIB"
        raise no_native_library("LSL", remedy) from None
