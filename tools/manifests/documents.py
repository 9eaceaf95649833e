"""Reads JSON and YAML as people save it, into plain values that remember where they came from."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from tools.errors import TooLarge, ValidationFailed

MAX_FILE_BYTES = 64 * 2**20
MAX_DEPTH = 100
# How much aliases may add to a file, counted as one for each value and one for each character.
MAX_ALIASED_SIZE = 20_000_000
SUFFIXES = (".yaml", ".yml", ".json")

Step = str | int
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# Only JSON's spellings are numbers, so `007`, `12:30` and `2027-01-02` stay the text that was typed.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(\.[0-9]+)?([eE][-+]?[0-9]{1,4})?")


class LinedMapping(dict[str, Any]):
    """A YAML mapping, with the line of each key."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


@dataclass(frozen=True, slots=True)
class Document:
    value: Any
    origin: str

    def place(self, path: Sequence[Step] = ()) -> str:
        """The origin, with the line of the deepest part of `path` that exists."""
        node = self.value
        line = min(node.lines.values(), default=None) if isinstance(node, LinedMapping) else None
        for step in path:
            if isinstance(node, LinedMapping):
                line = node.lines.get(str(step), line)
            try:
                node = node[step]
            except (LookupError, TypeError):
                break
        return f"{self.origin}:{line}" if line else self.origin


def read_path(path: Path) -> list[Document]:
    """The documents of one file, or of every manifest file below a folder, hidden ones aside."""
    files = [path]
    if path.is_dir():
        files = sorted(
            file
            for file in path.rglob("*")
            if file.suffix.lower() in SUFFIXES
            and file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        )
    return [document for file in files for document in read_bytes(read_file(file), str(file))]


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValidationFailed(f"{path}: {error.strerror}.") from None


def read_bytes(data: bytes, origin: str) -> list[Document]:
    """One document for each object. Lists are flattened, and empty documents dropped."""
    items = [item for value in load(data, origin) for item in (value if isinstance(value, list) else [value])]
    return [Document(item, origin) for item in items if item is not None]


def load(data: bytes, origin: str) -> list[Any]:
    """The values of a JSON text or a YAML stream."""
    if len(data) > MAX_FILE_BYTES:
        raise TooLarge(f"{origin} is larger than {MAX_FILE_BYTES // 2**20} MiB.", "Split it into several files.")
    try:
        return [_from_json(json.loads(data, parse_float=Decimal, parse_constant=str, object_pairs_hook=tuple), origin)]
    except RecursionError:
        raise ValidationFailed(f"{origin}: nested more than {MAX_DEPTH} levels deep.") from None
    except (ValueError, ArithmeticError) as error:
        if origin.lower().endswith(".json") and data.strip():
            raise ValidationFailed(f"{origin}: not valid JSON: {error}.") from None
    try:
        return list(_YamlBuilder(origin).build(data))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "Look there for a tab, a no-break space, or a value that needs quotes."
        raise ValidationFailed(f"{origin}:{line}: not valid YAML: {error.problem}.", hint) from None
    except yaml.YAMLError as error:
        reason = getattr(error, "reason", "")
        raise ValidationFailed(f"{origin}: not readable text ({reason}).", "Save it as UTF-8.") from None


def format_path(path: Sequence[Step]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def _from_json(value: Any, origin: str, path: tuple[Step, ...] = ()) -> Any:
    """Turns the pairs of each object into a dictionary, refusing a repeated key."""
    if len(path) > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        value.encode()  # Raises on half of a surrogate pair, which could not be stored.
    if isinstance(value, list):
        return [_from_json(item, origin, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, tuple):
        return value
    members: dict[str, Any] = {}
    for key, item in value:
        if _from_json(key, origin) in members:
            raise ValidationFailed(f"{origin}: {format_path((*path, key))}: this key appears twice.")
        members[key] = _from_json(item, origin, (*path, key))
    return members


@dataclass(slots=True)
class _Node:
    value: Any
    anchor: str | None = None
    size: int = 1
    height: int = 0
    key: str | None = None
    # The key is an unquoted `<<`.
    merging: bool = False
    merges: list[Any] = field(default_factory=list)


class _YamlBuilder:
    """Builds from parser events, so that limits apply before anything is expanded and nothing recurses."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0
        self._line = 1

    def build(self, data: bytes) -> Iterator[Any]:
        for event in yaml.parse(data, Loader=yaml.CSafeLoader):
            self._line = event.start_mark.line + 1 if event.start_mark else self._line
            if isinstance(event, yaml.ScalarEvent):
                node = _Node(self._scalar(event), event.anchor, 1 + len(event.value))
            elif isinstance(event, yaml.AliasEvent):
                node = self._alias(str(event.anchor))
            elif isinstance(event, yaml.CollectionStartEvent):
                self._check_depth(1)
                self._open.append(
                    _Node(LinedMapping() if isinstance(event, yaml.MappingStartEvent) else [], event.anchor)
                )
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                node = self._close()
            else:
                continue
            if node.anchor:
                self._anchors[node.anchor] = node
            if self._open:
                self._add(self._open[-1], node, event)
            else:
                yield node.value

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        text = event.value
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._refuse(f"the tag {event.tag} is not supported")
        if event.style or (event.tag or "").endswith(":str"):
            return text
        if number := _NUMBER.fullmatch(text):
            return Decimal(text) if number.lastindex else int(text)
        return _WORDS.get(text, text)

    def _alias(self, anchor: str) -> _Node:
        node = self._anchors.get(anchor)
        if node is None:
            raise self._refuse(f"the alias *{anchor} has no complete anchor before it")
        self._aliased += node.size
        if self._aliased > MAX_ALIASED_SIZE:
            raise self._refuse(f"aliases expand to more than {MAX_ALIASED_SIZE:,} characters")
        self._check_depth(node.height)
        return node

    def _add(self, parent: _Node, node: _Node, event: yaml.Event) -> None:
        parent.size += node.size
        parent.height = max(parent.height, node.height)
        if isinstance(parent.value, list):
            parent.value.append(node.value)
        elif parent.key is None:
            if isinstance(node.value, dict | list):
                raise self._refuse("a key must be text; quote a value that starts with { or [")
            parent.key = event.value if isinstance(event, yaml.ScalarEvent) else str(node.value)
            parent.merging = isinstance(event, yaml.ScalarEvent) and event.value == "<<" and not event.style
            if parent.key in parent.value:
                raise self._refuse(f"the key {parent.key!r} is also on line {parent.value.lines[parent.key]}")
            parent.value.lines[parent.key] = self._line
        else:
            if parent.merging:
                parent.merges += node.value if isinstance(node.value, list) else [node.value]
            else:
                parent.value[parent.key] = node.value
            parent.key = None

    def _close(self) -> _Node:
        node = self._open.pop()
        node.height += 1
        for merged in node.merges:
            if not isinstance(merged, dict):
                raise self._refuse("<< takes a mapping or a list of mappings")
            for key, value in merged.items():
                node.value.setdefault(key, value)
        return node

    def _check_depth(self, more: int) -> None:
        if len(self._open) + more > MAX_DEPTH:
            raise self._refuse(f"nested more than {MAX_DEPTH} levels deep")

    def _refuse(self, problem: str) -> ValidationFailed:
        return ValidationFailed(f"{self._origin}:{self._line}: {problem}.")
