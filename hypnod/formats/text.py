"""The one way in which the bytes of a user's file become text, and text becomes safe to show."""

from pathlib import Path
from typing import TextIO

# A unit or a label is too short to tell the legacy code pages apart, so only one is allowed.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_HEAD_BYTES = 2**16


def decode(content: bytes) -> str:
    """Binary content keeps its NUL characters, by which callers know it."""
    return content.decode(_encoding_of(content), "replace")


def open_text(path: Path) -> TextIO:
    """As `decode`, for a file that is too large to hold in memory."""
    with path.open("rb") as file:
        return path.open(encoding=_encoding_of(file.read(_HEAD_BYTES)), errors="replace")


def printable(text: str, replacement: str = " ") -> str:
    """The text with each control character replaced, and without space around it."""
    return "".join(c if c.isprintable() else replacement for c in text).strip()


def _encoding_of(content: bytes) -> str:
    import chardet

    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
    return found["encoding"] or "utf-8"
