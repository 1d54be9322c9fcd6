"""The limits of a recording. A header that claims more is refused before any sample is read."""

from hypnod.errors import HypnodError

MAX_CHANNELS = 1024
MAX_RATE_HZ = 200_000
MAX_DAYS = 31


def check_claim(what: str, value: float, limit: float) -> None:
    if not 0 <= value <= limit:
        raise HypnodError(f"the header claims {value:g} {what}; the limit is {limit:g}")


def check_duration(duration_s: float) -> None:
    check_claim("days of signal", duration_s / 86400, MAX_DAYS)
