"""The one exception that users are meant to see."""


class HypnodError(Exception):
    """Bad input or a missing prerequisite. The message is one line that names the cause."""
