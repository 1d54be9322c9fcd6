"""The libraries that only an extra installs."""

import importlib
from types import ModuleType

from hypnod.errors import HypnodError


def import_extra(module: str, extra: str, purpose: str = "this") -> ModuleType:
    """The module, or an error that says what it is needed for and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise HypnodError(
            f"{purpose} needs the {extra} extra: in hypnod's checkout, pip install '.[{extra}]'"
        ) from None
