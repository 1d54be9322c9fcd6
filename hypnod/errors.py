"""The one exception that users are meant to see, and how messages name an option."""


class HypnodError(Exception):
    """Bad input or a missing prerequisite. The message is one line that names the cause."""


def option(keyword: str) -> str:
    """An option in a message or a note, by its Python keyword. The command line shows its flag."""
    return f"`{keyword}=`"
