"""The one way in which the bytes of a user's file become text."""

# A unit or a label is too short to tell the legacy code pages apart, so only one is allowed.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def decode(content: bytes) -> str:
    """Binary content keeps its NUL characters, by which callers know it."""
    import chardet

    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
    return content.decode(found["encoding"] or "utf-8", "replace")
