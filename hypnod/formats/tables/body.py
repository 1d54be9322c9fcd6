"""The rows of a table of signals, a few megabytes at a time. pandas splits them into cells."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hypnod.errors import HypnodError
from hypnod.formats.tables.head import HEAD_CHARACTERS, Head, SignalColumn
from hypnod.formats.text import open_text
from hypnod.sensors.signals import Floats

READ_CHARACTERS = 2**22
_MISSING = ("NaN", "nan", "NA", "N/A", "n/a", "#N/A", "null")
_LIKE_A_NUMBER = re.compile(r"[^\w#%*]*\d")


class Rows:
    """Some lines of a table. An empty line is a row of empty cells."""

    def __init__(self, frame: Any, first_line: int, *, is_ended: bool) -> None:
        self._frame = frame
        self.is_ended = is_ended
        """Whether the last line has its line break."""
        self.lines = np.arange(first_line, first_line + len(frame))
        self.damaged = np.zeros(len(frame), bool)
        """Which rows had a cell that begins as a number does and could not be read."""

    def numbers(self, column: SignalColumn) -> Floats:
        """NaN where a cell holds no number."""
        cells = self._frame[column.fields[0]]
        if cells.dtype.kind in "iuf":
            values: Floats = cells.to_numpy(np.float64)
            return np.where(np.isfinite(values), values, np.nan)
        codes, texts = self.texts([column])
        values = np.array([column.number_in(text) for text in texts], np.float64)
        like_numbers = np.array([bool(_LIKE_A_NUMBER.match(text)) for text in texts])
        self.damaged |= (np.isnan(values) & like_numbers)[codes]
        return values[codes]

    def says_missing(self, column: SignalColumn) -> NDArray[np.bool_]:
        """Which rows have a word such as NaN in that column."""
        words: NDArray[np.bool_] = self._frame[column.fields[0]].isin(_MISSING).to_numpy()
        return words

    def has_text(self, columns: Sequence[SignalColumn]) -> NDArray[np.bool_]:
        filled: NDArray[np.bool_] = self._frame[columns[-1].fields[0]].notna().to_numpy()
        return filled

    def texts(self, columns: Sequence[SignalColumn]) -> tuple[NDArray[np.intp], list[str]]:
        """The different texts of those columns, joined by spaces, and which one each row has."""
        first, *rest = (self._frame[field] for column in columns for field in column.fields)
        joined = first.str.cat(rest, sep=" ") if rest else first
        codes, texts = joined.factorize()
        # An empty cell has the code -1.
        return codes, [*(str(text).strip(" '") for text in texts.tolist()), ""]


def read_rows(path: Path, head: Head, columns: Sequence[SignalColumn]) -> Iterator[Rows]:
    import pandas

    fields = [field for column in columns for field in column.fields]
    as_text = [f for c in columns if c.grouped or not len(c.numbers) for f in c.fields]
    has_commas = any("," in cell for c in columns if len(c.numbers) for cell in c.cells)
    # pandas takes the width of the table from its first line, which may be a short one here.
    header = head.separator.join(map(str, range(max(fields) + 1))) + "\n"
    line = head.first_line + 1
    for text in _blocks(path, head.first_line):
        try:
            frame = pandas.read_csv(
                io.BytesIO((header + text).encode()),
                sep=r"\s+" if head.separator == " " else head.separator,
                decimal="," if has_commas and head.separator != "," else ".",
                usecols=fields,
                dtype=dict.fromkeys(map(str, as_text), object),
                keep_default_na=False,
                na_values=[""],
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                # The default converter crashes the process on a cell such as 1e300710459005.
                float_precision="legacy",
            )
        except pandas.errors.ParserError as error:
            raise HypnodError(f"a quotation mark after line {line} is never closed") from error
        yield Rows(frame.rename(columns=int), line, is_ended=text.endswith("\n"))
        line += len(frame)


def _blocks(path: Path, first_line: int) -> Iterator[str]:
    with open_text(path) as file:
        for _ in range(first_line):
            file.readline()
        while text := file.read(READ_CHARACTERS) + file.readline(HEAD_CHARACTERS):
            # A crash can leave NUL characters at the end, or cut the last line inside quotes.
            if text := text.rstrip("\0\x1a"):
                yield text + '"' * (text[text.rfind("\n", 0, -1) + 1 :].count('"') % 2)
