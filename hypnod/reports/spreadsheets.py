"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence


def as_csv_bytes(columns: Sequence[str], lines: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *lines])
    return text.getvalue().encode(errors="replace")


def never_a_formula(text: str) -> str:
    """Escape text so that no spreadsheet runs it, even one that splits cells at semicolons."""
    return re.sub(r"(^|; *)(?=[=+@-])", r"\1'", text)
