"""Reads a YAML file into plain values, each with its line number.

Every scalar stays the text that was typed: the settings' types say what is a number or a flag, so
a bed called `01`, `no` or `1.10` keeps its name.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Final

import yaml
from yaml.constructor import SafeConstructor

from hypnod.errors import HypnodError

MAX_BYTES: Final = 4_000_000
MAX_DEPTH: Final = 20
MAX_VALUES: Final = 250_000
MAX_SCALAR: Final = 4096

SECRET: Final = re.compile("pass|secret|token", re.IGNORECASE)

_TAG: Final = "tag:yaml.org,2002:"
_HARD_SPACE: Final = "there is a non-breaking space here: type an ordinary one"
_HINTS: Final = {
    r"^ *\t": "indent with spaces, not tabs",
    r"```": "remove the ``` lines of the Markdown block",
    r'"[^"]*\\': "put a path with backslashes in single quotes",
    r": +\*": "quote text that begins with *",
    "\N{NO-BREAK SPACE}": _HARD_SPACE,
}


@dataclass
class Node:
    value: Any
    line: int
    """For an entry of a mapping, the line of its key."""
    source: Any = None

    @cached_property
    def children(self) -> dict[str | int, "Node"]:
        if isinstance(self.source, yaml.MappingNode):
            places = [(key.value, key, node) for key, node in self.source.value]
        elif isinstance(self.source, yaml.SequenceNode):
            places = [(index, node, node) for index, node in enumerate(self.source.value)]
        else:
            return {}
        return {key: Node(self.value[key], _line(at), node) for key, at, node in places}


def shown(key: str) -> str:
    """A key as an error message may show it.

    YAML reads `password:value` without a space as one key, so a secret's key is cut at the colon.
    """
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
        return _load(content)
    except HypnodError as error:
        raise HypnodError(f"{path}, {error}") from None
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
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, text)]
    return "; ".join([problem, *hints])


class _Loader(yaml.CBaseLoader):
    """A loader that keeps every scalar as text, except null."""


_Loader.add_implicit_resolver(f"{_TAG}null", re.compile("^(|~|null|Null|NULL)$"), None)


def _load(content: bytes) -> Node:
    _check_events(content)
    roots = [root for root in yaml.compose_all(content, _Loader) if root.tag != f"{_TAG}null"]
    if not roots:
        return Node({}, line=1)
    root, *others = roots
    if others:
        raise _refusal(others[0], "a second document; remove the --- before it")
    for count, (node, depth) in enumerate(_walk(root, 0), 1):
        _check_size(node, count, depth)
        if isinstance(node, yaml.MappingNode):
            _check_keys([key for key, _ in node.value])
    return Node(SafeConstructor().construct_document(root), _line(root), root)


def _check_events(content: bytes) -> None:
    """Check the limits on the parser's events, before any tree is built.

    The parser keeps no nodes and does not recurse, so this is safe on any file.
    """
    depth = count = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.NodeEvent):
            # Keys are events too, so the count is halved to estimate the number of values.
            _check_size(event, (count := count + 1) // 2, depth)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if getattr(event, "tag", None) not in (None, f"{_TAG}str"):
            raise _refusal(event, "YAML tags are not used here; quote text that begins with !")
        if isinstance(event, yaml.ScalarEvent):
            if "\N{NO-BREAK SPACE}" in event.value and not event.style:
                raise _refusal(event, f"{_HARD_SPACE}, or quote the text")
            if len(event.value) > MAX_SCALAR:
                raise _refusal(event, f"a key or value of more than {MAX_SCALAR} characters")


def _walk(node: yaml.Node, depth: int) -> Iterator[tuple[yaml.Node, int]]:
    """Every value with its depth. A value is yielded again for each alias that refers to it."""
    yield node, depth
    if isinstance(node, yaml.CollectionNode):
        for item in node.value:
            yield from _walk(item[1] if isinstance(item, tuple) else item, depth + 1)


def _check_size(at: Any, values: int, depth: int) -> None:
    if values > MAX_VALUES:
        raise _refusal(at, f"more than {MAX_VALUES:,} values, with aliases written out")
    if depth > MAX_DEPTH:
        raise _refusal(at, f"nested more than {MAX_DEPTH} levels deep")


def _check_keys(keys: list[yaml.Node]) -> None:
    seen: dict[str, yaml.Node] = {}
    for key in keys:
        if not isinstance(key, yaml.ScalarNode):
            raise _refusal(key, "a key must be plain text")
        if (first := seen.setdefault(key.value, key)) is not key:
            where = f"first given on line {_line(first)}"
            raise _refusal(key, f"duplicate key '{shown(key.value)}', {where}")
        key.tag = _TAG + ("merge" if key.value == "<<" and not key.style else "str")


def _line(at: Any) -> int:
    return int(at.start_mark.line) + 1


def _refusal(at: Any, problem: str) -> HypnodError:
    return HypnodError(f"line {_line(at)}: {problem}")
