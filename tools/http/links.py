"""The `Link` header (RFC 8288)."""

import re

_LINK = re.compile(r'<([^<>]*+)>((?:"(?:[^"\\]|\\.)*+"|[^,<"])*+)')
_PARAMETER = re.compile(r';\s*+([^\s;=]++)\s*+(?:=\s*+("(?:[^"\\]|\\.)*+"|[^;]*+))?')


def links_in(header: str) -> dict[str, str]:
    """Each relation's address, as it is written. What cannot be read is passed over."""
    links: dict[str, str] = {}
    for address, parameters in _LINK.findall(header):
        relations = next((value for name, value in _PARAMETER.findall(parameters) if name.lower() == "rel"), "")
        for relation in relations.strip("\"' ").lower().split():
            links.setdefault(relation, address.strip())
    return links
