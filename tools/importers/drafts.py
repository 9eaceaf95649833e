"""What both importers share: where tools will go, what they are called, and the check that they will apply."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tools.connectors import connector_for
from tools.credentials import is_own_secret
from tools.errors import ValidationFailed
from tools.importers.policy import Policy
from tools.manifests import kinds, stored
from tools.manifests.checks import validate
from tools.manifests.parsing import FieldError, new_document
from tools.models import Tool

MAX_NAME_LENGTH = 64


class Unsupported(Exception):
    """Why one operation cannot become a tool. It continues a sentence such as "Skipped GET /x: ..."."""


@dataclass(frozen=True, slots=True)
class Destination:
    source: str
    module: str
    prefix: str = ""
    # For a source that does not exist yet.
    url: str | None = None
    credential_ref: str | None = None
    # One that exists is left as it is: printing it anew would drop its identity headers.
    stored_source: kinds.SourceSpec | None = None
    # Each stored tool's name, and its source.
    stored_tools: Mapping[str, str | None] = field(default_factory=dict)

    def credential_named(self, scheme: str = "") -> str:
        """A source's name never gives two underscores, so a document cannot choose another source's variable."""
        parts = (re.sub(r"[^A-Z0-9]+", "_", part.upper()) for part in (f"{self.source}_credential", scheme))
        ref = "__".join(filter(None, parts))
        return f"SOURCE_{ref}" if ref[0].isdigit() or is_own_secret(ref) else ref


def find_destination(
    source_type: str, source: str, module: str, prefix: str, url: str | None, credential_ref: str | None
) -> Destination:
    for option, value in {"--source": source, "--module": module, "--prefix": prefix or "_"}.items():
        if not re.search(kinds.NAME_PATTERN, value):
            raise ValidationFailed(f"{option} must be up to 128 letters, digits, `_`, `.` and `-`.")
    spec = next((row.manifest_as(kinds.Source).spec for row in stored.find("Source", source)), None)
    if spec and spec.type != source_type:
        raise ValidationFailed(f"The source {source} has the type {spec.type}, not {source_type}.")
    if spec and (url not in (None, spec.url) or credential_ref not in (None, spec.security.credential_ref)):
        raise ValidationFailed(
            f"The source {source} exists, with another address or credential.",
            "Leave out --url and --credential-ref, or name a new source.",
        )
    tools = {row.name: row.manifest.spec.execution.source for row in Tool.objects.filter(serving=True)}
    return Destination(source, module, prefix, url, credential_ref, spec, tools)


class Draft:
    """The manifests proposed so far, each of which is valid, and what their reviewer should know."""

    def __init__(self, destination: Destination, policy: Policy, new_source: dict[str, Any]) -> None:
        self.destination, self.policy = destination, policy
        self.tools: dict[str, dict[str, Any]] = {}
        self.skipped: list[tuple[str, str]] = []
        self.notes: list[str] = []
        self._used_patterns: set[str] = set()
        self._sources = [] if destination.stored_source else [_manifest("Source", destination.source, new_source)]
        self.source = destination.stored_source or self._check_source()

    @property
    def manifests(self) -> list[dict[str, Any]]:
        return [*self._sources, *self.tools.values()]

    @property
    def unused_patterns(self) -> list[str]:
        return [pattern for pattern in self.policy.read_patterns if pattern not in self._used_patterns]

    def is_marked_as_read(self, *names: str) -> bool:
        """Whether the operator says that the tool with these names only reads."""
        matching = self.policy.patterns_matching(*names)
        self._used_patterns |= matching
        return bool(matching)

    def add_tool(self, name: str, spec: dict[str, Any]) -> None:
        spec = spec | {"security": self.policy.security | spec.get("security", {})}
        document = _manifest("MCPTool", name, spec, version="1.0.0", module=self.destination.module)
        try:
            tool = validate(document)
            assert isinstance(tool, kinds.MCPTool)
            connector_for(self.source.type).check_pair(tool.spec, self.source)
        except FieldError as error:
            raise Unsupported(error.message.removesuffix(".")) from None
        self.tools[name] = document

    def name_tools(self, wishes: Mapping[str, str]) -> dict[str, str]:
        """From each tool's identity at its source, and the name that it has there, to a name that every client takes.

        A name depends on no order, so that a later import gives the same one.
        """
        destination = self.destination
        wanted = {identity: destination.prefix + wish for identity, wish in wishes.items()}
        for identity, name in wanted.items():
            if destination.stored_tools.get(_fit(name), destination.source) != destination.source:
                wanted[identity] = f"{destination.source}_{name}"
                self.notes.append(f"{name} is the name of another source's tool, so this one has a prefix.")
        names = {identity: _fit(name) for identity, name in wanted.items()}
        uses, exact = Counter(names.values()), Counter(wanted.values())
        return {
            identity: name
            if (uses[name] == 1 or (wanted[identity] == name and exact[name] == 1))
            and destination.stored_tools.get(name, destination.source) == destination.source
            else _with_digest(name, identity)
            for identity, name in names.items()
        }

    def _check_source(self) -> kinds.SourceSpec:
        try:
            source = validate(self._sources[0])
        except FieldError as error:
            raise ValidationFailed(f"The source would not be valid: {error.message}", "Check --url.") from None
        assert isinstance(source, kinds.Source)
        if ref := source.spec.security.credential_ref:
            self.notes.append(f"The gateway reads the source's credential from the variable {ref}.")
        return source.spec


def plain_name(text: str) -> str:
    unaccented = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return "_".join(re.findall(r"[A-Za-z0-9_-]+", unaccented)).lstrip("-")


def present(members: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value}


def _fit(wish: str) -> str:
    name = plain_name(wish)
    return name if 0 < len(name) <= MAX_NAME_LENGTH else _with_digest(name or "tool", wish)


def _with_digest(name: str, identity: str) -> str:
    return f"{name[: MAX_NAME_LENGTH - 9]}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def _manifest(kind: str, name: str, spec: dict[str, Any], **metadata: str) -> dict[str, Any]:
    return new_document(kind, name, present(spec), **metadata)
