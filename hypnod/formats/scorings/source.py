"""A scoring file as the readers get it, and the `Sheet` of marks that they turn it into."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse

from hypnod.errors import HypnodError
from hypnod.formats.answers import Answers
from hypnod.formats.scorings.wording import Codes
from hypnod.formats.text import decode

MAX_MARKS = 200_000
_MAX_MB, _MAX_LINE, _MAX_DEPTH = 8, 50_000, 32


class NoStagesError(HypnodError):
    """The file is no scoring at all, as opposed to a faulty one."""


class Mark(NamedTuple):
    onset_s: float
    duration_s: float | None
    text: str
    line: int | None = None


@dataclass
class Sheet:
    """The stages and other events of one file. `Scoring` explains the fields that it shares."""

    format: str
    marks: list[Mark]
    zero: datetime | None = None  # The clock time at onset 0.
    dated: bool = True  # Whether the date of `zero` is fit to align by.
    from_recording: bool = True  # Whether onset 0 is the recording's first sample.
    codes: Codes = field(default_factory=dict)  # Those that the file or its format defines.
    epoch_s: float | None = None  # Where it is stated.
    only_stages: bool = False  # Whether an unknown text is a mistake, not another event.
    held: bool | None = None  # Whether a stage without a duration lasts until the next, if known.
    assumed_epoch: bool = False
    empty_line: int | None = None
    automatic: bool = False
    signed: str = ""  # A text that may hold an export's signature.
    answers: Answers | None = None
    notes: list[str] = field(default_factory=list)


def epochs(texts: Iterable[object], epoch_s: float) -> list[Mark]:
    listed = enumerate(islice(texts, MAX_MARKS + 1))
    return [Mark(at * epoch_s, epoch_s, str(text)) for at, text in listed]


def runs(texts: Sequence[str], edges_s: Sequence[float]) -> list[Mark]:
    """Stages that each last from one edge to the next."""
    spans = zip(texts, pairwise(edges_s), strict=False)
    return [Mark(from_s, to_s - from_s, text) for text, (from_s, to_s) in spans if to_s != from_s]


@dataclass(frozen=True, eq=False)
class ScoringFile:
    """A file, with the user's options for reading it."""

    path: Path
    codes: Codes
    epoch_s: float | None = None
    column: str | None = None  # The heading of a table's stage column, or its number from 1.
    times: str | None = None  # What a table's times are: a key of `roles.TIMES`.

    @cached_property
    def content(self) -> bytes:
        with self.path.open("rb") as file:
            if len(content := file.read(_MAX_MB * 2**20 + 1)) > _MAX_MB * 2**20:
                raise NoStagesError(f"larger than {_MAX_MB} MB, the limit for a scoring")
        return content

    @cached_property
    def text(self) -> str:
        if "\0" in (text := decode(self.content)):
            raise NoStagesError("not text, EDF+ (.edf) or WFDB (.st); save a spreadsheet as CSV")
        return text.strip("\x1a")

    @cached_property
    def json(self) -> Any:
        """The parsed JSON, or None if neither the file's name nor its beginning is that of JSON."""
        begins = re.match(r'\s*(?:\{|\[\s*(?:[\[\]{"]|(?:-?[\d.]+|null|NaN)\s*[,\]]))', self.text)
        try:
            return json.loads(self.text) if begins or self.path.suffix == ".json" else None
        except (ValueError, RecursionError) as error:
            raise HypnodError(f"not well-formed JSON: {error}") from error

    @cached_property
    def xml(self) -> Element:
        """The root element, without namespaces. It is empty unless the text begins as XML does."""
        text = self.text.lstrip()
        depth, element = 0, Element("")
        events = iterparse(io.StringIO(text), ("start", "end"), forbid_dtd=True)
        try:
            for count, (event, element) in enumerate(events if text[:1] == "<" else ()):
                depth += 1 if event == "start" else -1
                element.tag = element.tag.rpartition("}")[2]
                if depth > _MAX_DEPTH or count > 4 * MAX_MARKS:
                    raise NoStagesError("its XML is nested too deeply or has too many elements")
        except (ParseError, ValueError) as error:
            raise HypnodError(f"ill-formed XML, or with a DOCTYPE or entities: {error}") from error
        return element

    @cached_property
    def lines(self) -> list[str]:
        if self.json is not None or self.xml.tag:
            raise NoStagesError("holds no sleep stages in a JSON or XML format that is read")
        lines = re.split(r"\r{0,2}\n|\r", self.text, maxsplit=MAX_MARKS)
        if len(lines) > MAX_MARKS or max(map(len, lines)) > _MAX_LINE:
            raise NoStagesError(f"over the limit: {MAX_MARKS:,} lines of {_MAX_LINE:,} characters")
        return lines
