"""Maps security schemes to credentials. The scheme that most operations take goes on the source."""

import re
from collections import Counter
from typing import Any

from tools.importers.drafts import Destination, Unsupported
from tools.importers.openapi.document import ApiDocument, Operation, mapping, sequence, text

HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)


class Schemes:
    def __init__(self, document: ApiDocument, destination: Destination) -> None:
        self._document, self._destination = document, destination
        declared = mapping(mapping(document.root.get("components")).get("securitySchemes"))
        self._usable = {name: auth for name, scheme in declared.items() if (auth := self._auth(scheme))}
        uses = Counter(name for operation in document.operations for name in self._choices(operation))
        self._main = next((name for name, _ in uses.most_common(1)), None)

    def of_source(self) -> dict[str, Any]:
        given = self._destination.credential_ref
        if self._main is None:
            return {"authType": "bearer", "credentialRef": given} if given else {}
        return self._usable[self._main] | {"credentialRef": given or self._destination.credential_named()}

    def of_tool(self, operation: Operation) -> dict[str, Any]:
        """Empty where the source's credential serves."""
        requirements, choices = self._requirements(operation), self._choices(operation)
        stored = self._destination.stored_source
        if operation.fields.get("security") == [] and self._main:
            return {"authType": "none"}
        if self._main in choices or not requirements or not all(requirements):
            return {}
        if choices:
            return self._usable[choices[0]] | {"credentialRef": self._destination.credential_named(choices[0])}
        if stored and stored.security.credential_ref:
            return {}
        needed = " or ".join(" with ".join(requirement) for requirement in requirements)
        raise Unsupported(f"it needs {needed}, and the gateway sends one credential, in a header")

    def _requirements(self, operation: Operation) -> list[dict[str, Any]]:
        return list(map(mapping, sequence(operation.fields.get("security", self._document.root.get("security")))))

    def _choices(self, operation: Operation) -> list[str]:
        """The schemes each of which is enough by itself."""
        return [
            name for each in self._requirements(operation) for name in each if len(each) == 1 and name in self._usable
        ]

    def _auth(self, node: Any) -> dict[str, Any] | None:
        try:
            scheme = self._document.resolve(node)
        except Unsupported:
            return None
        kind, place, word = (text(scheme.get(name)).lower() for name in ("type", "in", "scheme"))
        if kind in ("oauth2", "openidconnect"):
            return {"authType": "bearer"}
        if kind == "http" and word in ("bearer", "basic"):
            return {"authType": word}
        header = {"header": text(scheme.get("name")), "cookie": "Cookie"}.get(place, "")
        if kind == "apikey" and HEADER_NAME.fullmatch(header):
            return {"authType": "api-key", "authHeader": header}
        return None
