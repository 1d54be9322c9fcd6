"""The optional libraries behind sources and outlets."""

import importlib
import platform
from types import ModuleType

from hypnod.errors import HypnodError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise HypnodError(f"this needs an extra: pip install 'hypnod[{extra}]'") from None


def no_native_library(name: str, remedy: str) -> HypnodError:
    """The loader reports a library for another processor as "no such file", which misleads."""
    return HypnodError(
        f"{name}'s native library is missing, or not built for this {platform.machine()} "
        f"machine: {remedy}"
    )


def import_pylsl() -> ModuleType:
    try:
        return import_extra("pylsl", "lsl")
    # A library of another kind, or too old, loads and then lacks a function.
    except (RuntimeError, AttributeError):
        remedy = "install liblsl for it, and put its path in PYLSL_LIB"
        raise no_native_library("LSL", remedy) from None
