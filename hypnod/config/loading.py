"""Loads a YAML file as typed settings. An error is one line that names the key and its line."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Final, Literal, TypeVar, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from hypnod.config.document import SECRET, Node, read_document, shown
from hypnod.errors import HypnodError

Model = TypeVar("Model", bound=BaseModel)
Key = str | int

# A value is shown only if it looks like a number or a word, never like `user:password@host`.
_HARMLESS: Final = re.compile(r"[\w .,+-]{1,40}")
_SHAPES: Final = {
    "dict_type": "should hold `key: value` entries",
    "model_type": "should hold `key: value` entries",
    "model_attributes_type": "should hold `key: value` entries",
    "list_type": "should be a list: [a, b], or lines that begin with `- `",
    "tuple_type": "should be a list: [a, b], or lines that begin with `- `",
    "int_parsing": "should be a whole number",
    "float_parsing": "should be a number",
    "bool_parsing": "should be true or false",
    "path_type": "should be a path",
}


class BadSetting(ValueError):
    """A validator's error. `keys` lead from the validated value to the setting that is wrong."""

    def __init__(self, problem: str, *keys: Key) -> None:
        super().__init__(problem)
        self.keys = keys


def _resolve(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character")
    try:
        path = path.expanduser()
    except RuntimeError:
        raise ValueError("no such home directory") from None
    return Path(info.context["folder"], path) if info.context else path


RelativePath = Annotated[Path, AfterValidator(_resolve)]
"""A path that, if it is relative, starts at the folder of the configuration file."""


def load(path: Path, model: type[Model]) -> Model:
    root = read_document(path)
    while True:
        try:
            return model.model_validate(root.value, context={"folder": path.absolute().parent})
        except ValidationError as error:
            problems = [_Problem.find(root, details) for details in error.errors(include_url=False)]
        if not sum(problem.fix_case() for problem in problems):
            break
    # A mistyped key is both an unknown key and a missing one. The first is more useful to report.
    first = min(problems, key=lambda p: (p.details["type"] != "extra_forbidden", p.node.line))
    raise HypnodError(f"{path}, line {first.node.line}: {first.describe(model)}")


@dataclass(frozen=True, slots=True)
class _Problem:
    details: ErrorDetails
    keys: tuple[Key, ...]
    """The keys that lead to `node` in the file."""
    node: Node
    parent: Node

    @classmethod
    def find(cls, root: Node, details: ErrorDetails) -> "_Problem":
        context = details.get("ctx", {})
        path = [*details["loc"], *getattr(context.get("error"), "keys", ())]
        tag = context.get("discriminator", "").strip("'")
        if details["type"] == "union_tag_invalid":
            path.append(tag)
        elif details["type"] == "union_tag_not_found" and isinstance(details["input"], dict):
            path.extend(key for key in details["input"] if _suggestion(key, [tag]))
        keys: list[Key] = []
        node = parent = root
        for key in path:
            # Pydantic's locations also name the member of a union, which is no key of the file.
            if key in node.children:
                keys.append(key)
                parent, node = node, node.children[key]
        return cls(details, tuple(keys), node, parent)

    @property
    def choices(self) -> list[str]:
        context = self.details.get("ctx", {})
        return re.findall(r"'([^']*)'", context.get("expected") or context.get("expected_tags", ""))

    def fix_case(self) -> bool:
        """Correct a value's case, such as `EEG` to `eeg`. Returns whether the document changed."""
        word = str(self.node.value).lower()
        if word == self.node.value or word not in self.choices:
            return False
        self.node.value = self.parent.value[self.keys[-1]] = word
        return True

    def describe(self, model: type[BaseModel]) -> str:
        keys, context = self.keys, self.details.get("ctx", {})
        match self.details["type"]:
            case "extra_forbidden":
                keys, problem = keys[:-1], self._unknown(_known_keys(model, self.details["loc"]))
            case "missing":
                problem = f"the key {self.details['loc'][-1]!r} is missing"
            case "union_tag_not_found" if self.node.value is not self.details["input"]:
                keys, problem = keys[:-1], self._unknown([context["discriminator"].strip("'")])
            case "union_tag_not_found":
                problem = f"the key {context['discriminator']} is missing"
            case "literal_error" | "union_tag_invalid":
                hint = _suggestion(str(self.node.value), self.choices)
                problem = f"should be one of {', '.join(self.choices)}{self._given()}{hint}"
            case "value_error":
                problem = str(context["error"])
            case _ if self.details["input"] is None:
                problem = "has no value"
            case kind:
                wording = re.sub(r"^(Input|Value) ", "", self.details["msg"])
                problem = _SHAPES.get(kind, wording[0].lower() + wording[1:]) + self._given()
        where = "".join(f"[{key}]" if isinstance(key, int) else f".{shown(key)}" for key in keys)
        return f"{where[1:]}: {problem}" if where else problem

    def _unknown(self, known: list[str]) -> str:
        key = str(self.keys[-1])
        siblings = list(self.parent.children)
        earlier = siblings[: siblings.index(key)]
        # In {password: a,b} the end of the password is read as a key.
        for secret in filter(SECRET.search, map(str, earlier)):
            if self.node.value is None and self.parent.children[secret].line == self.node.line:
                return f"an entry without a value follows '{shown(secret)}'; quote that value"
        name = re.split(r"[:=\s]", key)[0]
        if name != key and name in known and self.node.value is None:
            return f"write {name!r} with a colon and a space before its value"
        hint = _suggestion(key, known) or f"; the keys here are {', '.join(known)}"
        return f"unknown key '{shown(key)}'{hint}"

    def _given(self) -> str:
        value = self.details["input"] if self.details["loc"][-1:] == ("[key]",) else self.node.value
        secret = any(SECRET.search(str(key)) for key in self.keys) or SECRET.search(str(value))
        harmless = isinstance(value, str) and not secret and _HARMLESS.fullmatch(value)
        return f", not {value!r}" if harmless else ""


def _suggestion(word: str, known: Iterable[str]) -> str:
    # The cutoff is strict enough that `emg` is not taken for a typo of `eeg`.
    close = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0.7)
    return f"; did you mean {close[0]!r}?" if close else ""


def _known_keys(model: type[BaseModel], location: tuple[Key, ...]) -> list[str]:
    """The keys that are allowed beside the last one of `location`."""
    kinds: list[Any] = [model]
    for key in location[:-1]:
        tagged = [kind for kind in kinds if len(kinds) > 1 and _has_tag(kind, key)]
        kinds = tagged or [member for kind in kinds for member in _members(_inside(kind, key))]
    return list(dict.fromkeys(key for kind in kinds for key in _fields(kind)))


def _fields(kind: Any) -> Mapping[str, Any]:
    fields = getattr(kind, "model_fields", {})
    return {field.alias or name: field.annotation for name, field in fields.items()}


def _has_tag(kind: Any, tag: Key) -> bool:
    return any(get_origin(f) is Literal and tag in get_args(f) for f in _fields(kind).values())


def _inside(kind: Any, key: Key) -> Any:
    """The type of a model's field, or of a container's values."""
    if arguments := [argument for argument in get_args(kind) if argument is not ...]:
        return arguments[-1]
    return _fields(kind).get(str(key))


def _members(kind: Any) -> Iterator[Any]:
    origin = get_origin(kind)
    if origin is Annotated:
        yield from _members(get_args(kind)[0])
    elif origin in (Union, UnionType):
        for member in get_args(kind):
            yield from _members(member)
    else:
        yield kind
