"""Proposes a source, and a tool for each operation."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from tools.connectors.http.checks import supplied_headers
from tools.connectors.http.requests import header_key
from tools.errors import ValidationFailed
from tools.http import addresses
from tools.importers.drafts import Destination, Draft, Unsupported, present
from tools.importers.openapi.arguments import Arguments
from tools.importers.openapi.bundling import Bundle, Components
from tools.importers.openapi.document import ApiDocument, Operation, sequence, server_urls, text
from tools.importers.openapi.media import accept_header
from tools.importers.openapi.security import Schemes
from tools.importers.policy import Policy


@dataclass(frozen=True, slots=True)
class Selection:
    """An operation needs one of the tags and one of the paths. An empty list asks for nothing."""

    tags: Sequence[str] = ()
    paths: Sequence[str] = ()

    def takes(self, operation: Operation) -> bool:
        tags = {text(tag).casefold() for tag in sequence(operation.fields.get("tags"))}
        return (not self.tags or any(tag.casefold() in tags for tag in self.tags)) and self.takes_path(operation.path)

    def takes_path(self, path: str) -> bool:
        return not self.paths or any(
            fnmatchcase(path, wanted) or fnmatchcase(path, f"{wanted.rstrip('/')}/*") for wanted in self.paths
        )


def import_openapi(data: bytes, origin: str, destination: Destination, policy: Policy, selection: Selection) -> Draft:
    return _Importer(ApiDocument(data, origin), destination, policy).run(selection)


class _Importer:
    def __init__(self, document: ApiDocument, destination: Destination, policy: Policy) -> None:
        self._document, self._destination = document, destination
        self._components, self._schemes = Components(document), Schemes(document, destination)
        commonest = Counter(url for operation in document.operations for url in operation.servers[:1]).most_common(1)
        self._servers = server_urls(document.root) or [url for url, _ in commonest] or [""]
        url = destination.url or next(filter(addresses.is_absolute, self._servers), None)
        if not (url or destination.stored_source):
            raise ValidationFailed("The document does not say where its service is.", "Give the base URL with --url.")
        self._draft = Draft(destination, policy, {"type": "http", "url": url, "security": self._schemes.of_source()})
        if self._schemes.of_source() and not self._draft.source.security.credential_ref:
            self._draft.notes.append("The document asks for a credential, and the source has none.")
        base = re.sub(r"^[^/]*//[^/]*", "", self._servers[0])
        if not self._draft.source.url.rstrip("/").endswith(base):
            self._draft.notes.append(f"The document's paths are below {base}, and the source's url does not end so.")

    def run(self, selection: Selection) -> Draft:
        draft, operations = self._draft, self._document.operations
        # Named before they are selected, so that a filter changes no name.
        names = draft.name_tools({str(operation): operation.name for operation in operations})
        draft.skipped += [each for each in self._document.unreadable if selection.takes_path(each[0])]
        for operation in filter(selection.takes, operations):
            name = names[str(operation)]
            is_marked = operation.method == "POST" and draft.is_marked_as_read(name, operation.name, operation.path)
            reads = operation.reads or operation.method == "OPTIONS" or is_marked
            if draft.policy.read_only and not reads:
                continue
            try:
                draft.add_tool(name, self._spec(operation, reads))
            except Unsupported as reason:
                draft.skipped.append((str(operation), str(reason)))
            except RecursionError:
                draft.skipped.append((str(operation), "one of its schemas is composed of itself"))
        draft.notes += [f"--read {each} matches no POST operation." for each in draft.unused_patterns]
        return draft

    def _spec(self, operation: Operation, reads: bool) -> dict[str, Any]:
        fields, notes = operation.fields, self._draft.notes
        endpoint, security = self._endpoint(operation), self._schemes.of_tool(operation)
        supplied = supplied_headers(self._draft.source) | {header_key(security.get("authHeader", ""))}
        arguments = Arguments(operation, self._document, self._components, supplied)
        bundle = Bundle(arguments.schema, self._components)
        if arguments.left_out:
            notes.append(f"{operation}: no argument sets {', '.join(arguments.left_out)}.")
        if bundle.is_partial:
            notes.append(f"{operation}: its schemas are very large, so the deepest are left for the service to check.")
        if "credentialRef" in security:
            notes.append(f"Some tools read their credential from the variable {security['credentialRef']}.")
        summary, description = (text(fields.get(name)) for name in ("summary", "description"))
        execution = {"source": self._destination.source, "method": operation.method, "endpoint": endpoint}
        return {
            "description": "\n\n".join(filter(None, dict.fromkeys([summary, description]))) or str(operation),
            # Unlike cache.isReadOnly, the hint leaves the default scope as it is.
            "annotations": present({"readOnlyHint": reads and not operation.reads}),
            "inputSchema": bundle.schema,
            "execution": execution
            | present({"accept": accept_header(operation, self._document)})
            | arguments.execution,
            "security": security,
            "cache": reads and operation.method != "OPTIONS" and self._draft.policy.cache("role"),
            "lifecycle": fields.get("deprecated") is True and {"status": "deprecated"},
        }

    def _endpoint(self, operation: Operation) -> str:
        """Always relative, so that no document can send the source's credential elsewhere."""
        # Documents use a fragment to tell apart operations that share a path.
        path = "/" + operation.path.partition("#")[0].lstrip("/")
        for server in operation.servers or self._servers:
            for base in (*self._servers, self._draft.source.url.rstrip("/")):
                if f"{server}/".startswith(f"{base}/"):
                    return server.removeprefix(base) + path
        raise Unsupported(
            f"it has a server of its own, {operation.servers[0]}; import it as another source, with --url"
        )
