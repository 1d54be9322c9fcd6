"""Error messages for a file that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager

from hypnod.errors import HypnodError


@contextmanager
def blamed_on(path: object) -> Iterator[None]:
    """Begin the message of any failure to read a file with its path."""
    try:
        yield
    except HypnodError as error:
        raise type(error)(f"{path}: {error}") from error
    except OSError as error:
        raise HypnodError(f"{path}: {error.strerror or error}") from error


@contextmanager
def damage_blamed_on(path: object) -> Iterator[None]:
    """As `blamed_on`, and also for what libraries raise on bytes that they cannot make sense of."""
    try:
        with blamed_on(path):
            yield
    except (ValueError, LookupError, ArithmeticError, RuntimeError, TypeError) as error:
        raise HypnodError(f"{path}: damaged, or not a recording ({error})") from error
