"""An OpenAPI document: its references, its operations and their servers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from tools.connectors.http.requests import SLOT
from tools.errors import ValidationFailed
from tools.importers.drafts import Unsupported
from tools.manifests.documents import load

METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any) -> str:
    """YAML reads an unquoted `200` or `1.0` as a number."""
    return "" if value is None or isinstance(value, dict | list) else str(value).strip()


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    fields: dict[str, Any]
    # The path item, whose parameters and servers it inherits.
    parent: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def reads(self) -> bool:
        return self.method in ("GET", "HEAD")

    @property
    def name(self) -> str:
        from_path = re.findall(r"\w+", self.path.replace("{", "by_"))
        return text(self.fields.get("operationId")) or "_".join([self.method.lower(), *from_path])

    @property
    def servers(self) -> list[str]:
        return server_urls(self.fields) or server_urls(self.parent)


class ApiDocument:
    def __init__(self, data: bytes, origin: str) -> None:
        values = [value for value in load(data, origin) if value is not None]
        self.root = mapping(values[0]) if len(values) == 1 else {}
        version = text(self.root.get("openapi"))
        if "swagger" in self.root:
            raise ValidationFailed(f"{origin} is a Swagger 2.0 document.", "Convert it to OpenAPI 3 first.")
        if not re.match(r"3\.[01]\b", version):
            raise ValidationFailed(f"{origin} is not one OpenAPI 3.0 or 3.1 document.", "Check its `openapi` field.")
        self.is_3_0 = version.startswith("3.0")
        # Paths whose operations cannot even be listed, with the reason.
        self.unreadable: list[tuple[str, str]] = []
        self.operations = list(self._read_operations())

    def target(self, reference: Any) -> Any:
        if not text(reference).startswith("#"):
            raise Unsupported(f"it refers to {text(reference)}, outside the document, and nothing is fetched")
        node: Any = self.root if reference.startswith("#/") else None
        try:
            for step in unquote(reference).split("/")[1:] or [""]:
                node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise Unsupported(f"it refers to {reference}, which the document lacks") from None
        return node

    def resolve(self, node: Any) -> dict[str, Any]:
        """The object that `node` is or refers to, with the members beside each reference on top."""
        node, followed = mapping(node), set()
        while "$ref" in node:
            reference = text(node["$ref"])
            if reference in followed:
                raise Unsupported(f"{reference} refers to itself")
            followed.add(reference)
            node = mapping(self.target(reference)) | {name: item for name, item in node.items() if name != "$ref"}
        return mapping(node)

    def _read_operations(self) -> Iterator[Operation]:
        for path, item in mapping(self.root.get("paths")).items():
            if path.startswith("x-"):
                continue
            try:
                parent = self.resolve(item)
            except Unsupported as reason:
                self.unreadable.append((path, str(reason)))
                continue
            for method, fields in parent.items():
                if method.lower() in METHODS:
                    yield Operation(method.upper(), path, mapping(fields), parent)


def server_urls(owner: dict[str, Any]) -> list[str]:
    """With each variable at its default."""
    return [_server_url(mapping(server)) for server in sequence(owner.get("servers"))]


def _server_url(server: dict[str, Any]) -> str:
    variables = mapping(server.get("variables"))
    url = SLOT.sub(lambda slot: text(mapping(variables.get(slot[1])).get("default", slot[0])), text(server.get("url")))
    return ("https:" + url if url.startswith("//") else url).rstrip("/")
