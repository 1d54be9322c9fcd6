"""A YAML file as plain values that remember their lines.

Every scalar stays the text that was typed: the settings' types say what is a number or a flag, so
a bed called `01`, `no` or `1.10` keeps its name.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final

import yaml

from hypnod.errors import HypnodError

MAX_BYTES: Final = 4_000_000
MAX_DEPTH: Final = 20
MAX_VALUES: Final = 250_000
MAX_SCALAR: Final = 4096

SECRET: Final = re.compile("pass|secret|token", re.IGNORECASE)

_NULLS: Final = frozenset({"", "~", "null", "Null", "NULL"})
_HARD_SPACE: Final = "there is a non-breaking space here: type an ordinary one"
_SLIPS: Final = {
    r"^ *\t": "indent with spaces, not tabs",
    r"```": "remove the ``` lines of the Markdown block",
    r'"[^"]*\\': "put a path with backslashes in single quotes",
    "\N{NO-BREAK SPACE}": _HARD_SPACE,
}


@dataclass(slots=True)
class Node:
    value: Any
    line: int
    """For an entry of a mapping, the line of its key."""
    children: dict[str | int, "Node"] = field(default_factory=dict)
    size: int = 1
    """How many values it holds once every alias is written out."""
    depth: int = 0


def shown(key: str) -> str:
    """A key for an error message. Without its space, `password:value` is all one key."""
    if SECRET.search(key):
        key = re.split(r"[:=\s]", key)[0]
    return repr(key[:70])[1:-1]


def read_document(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise HypnodError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise HypnodError(f"{path}: larger than {MAX_BYTES // 10**6} MB, so not a configuration")
    try:
        return _Builder(path, yaml.parse(content, yaml.CBaseLoader)).document()
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise HypnodError(f"{path}, line {line}: not plain text; save the file as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise HypnodError(f"{path}, {_syntax_problem(error, content)}") from None


def _syntax_problem(error: yaml.MarkedYAMLError, content: bytes) -> str:
    # The library's own text would show the line, which may hold a password.
    line = error.problem_mark.line if error.problem_mark else 0
    problem = f"line {line + 1}: not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line != line:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    text = b"".join(content.splitlines()[line : line + 1]).decode(errors="replace")
    return problem + "".join(f"; {hint}" for slip, hint in _SLIPS.items() if re.search(slip, text))


class _Builder:
    """Works on the parser's events, so that it can stop at a limit before the rest is read."""

    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._values = 0

    def document(self) -> Node:
        root = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, depth=0)
                if node.value is not None:
                    if root:
                        raise self._error(node.line, "a second document; remove the --- before it")
                    root = node
        return root or Node({}, line=1)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if (node := self._anchors.get(event.anchor or "")) is None:
                raise self._error(line, "an alias with no anchor; quote text that begins with *")
            self._count(line, node.size, depth + node.depth)
            return Node(node.value, line, node.children, node.size, node.depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(line, "YAML tags are not used here; quote text that begins with !")
        before = self._values
        self._count(line, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            plain = not (event.style or event.tag)
            text = self._text(event)
            node = Node(None if plain and text in _NULLS else text, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self._node(item, depth + 1) for item in self._until_end()]
            node = Node([item.value for item in items], line, dict(enumerate(items)))
        else:
            entries = self._entries(depth + 1)
            node = Node({key: entry.value for key, entry in entries.items()}, line, entries)
        node.size = self._values - before
        node.depth = max((child.depth + 1 for child in node.children.values()), default=0)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _entries(self, depth: int) -> dict[str | int, Node]:
        entries: dict[str | int, Node] = {}
        inherited: dict[str | int, Node] = {}
        for event in self._until_end():
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(line, "a key must be plain text")
            key = self._text(event)
            node = self._node(next(self._events), depth)
            node.line = line
            if key == "<<" and not event.style:
                for parent in node.children.values() if isinstance(node.value, list) else [node]:
                    if not isinstance(parent.value, dict):
                        raise self._error(line, "<< takes a mapping, or a list of mappings")
                    for name, child in parent.children.items():
                        inherited.setdefault(name, child)
            elif key in entries:
                first = f"first given on line {entries[key].line}"
                raise self._error(line, f"duplicate key '{shown(key)}', {first}")
            else:
                entries[key] = node
        return inherited | entries

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _text(self, event: Any) -> str:
        line = event.start_mark.line + 1
        if "\N{NO-BREAK SPACE}" in event.value and not event.style:
            raise self._error(line, f"{_HARD_SPACE}, or quote the text")
        if len(event.value) > MAX_SCALAR:
            raise self._error(line, f"a key or value of more than {MAX_SCALAR} characters")
        return str(event.value)

    def _count(self, line: int, values: int, depth: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise self._error(line, f"more than {MAX_VALUES:,} values, with aliases written out")
        if depth > MAX_DEPTH:
            raise self._error(line, f"nested more than {MAX_DEPTH} levels deep")

    def _error(self, line: int, problem: str) -> HypnodError:
        return HypnodError(f"{self._path}, line {line}: {problem}")
