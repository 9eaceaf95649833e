"""OpenAPI's ways of writing a value into a path, a query string or a header."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from tools.connectors.http.shapes import ParameterStyle
from tools.values.jsonvalue import as_text, encode

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


def escape(value: Any) -> str:
    text = as_text(value)
    return text if text.isascii() and text.isalnum() else quote(text, safe="")


def query_pairs(name: str, value: Any, style: ParameterStyle | None) -> list[tuple[str, str]]:
    """Escaped pairs. With no style, a list of scalars repeats the name, and any other structure is JSON."""
    key = escape(name)
    if style is None and not isinstance(value, list):
        return [(key, escape(value))]
    if style is None:
        flat = not any(isinstance(item, dict | list) for item in value)
        return [(key, escape(item)) for item in (value if flat else [value])]
    if style.style == "json":
        return [(key, escape(encode(value).decode()))]
    if style.style == "deepObject":
        return [(escape(path), escape(item)) for path, item in _bracketed(name, value)]
    if style.explode and isinstance(value, dict):
        return [(escape(member), escape(item)) for member, item in value.items()]
    if style.explode and isinstance(value, list):
        return [(key, escape(item)) for item in value]
    return [(key, _DELIMITERS.get(style.style, ",").join(_pieces(value, False, escape)))]


def path_segment(name: str, value: Any, style: ParameterStyle | None) -> str:
    if style is None and not isinstance(value, dict | list):
        return escape(value)
    style = style or ParameterStyle("simple")
    if style.style == "json":
        return escape(encode(value).decode())
    pieces = _pieces(value, style.explode, escape)
    if style.style == "label":
        return "." + ("." if style.explode else ",").join(pieces)
    if style.style == "matrix" and style.explode and isinstance(value, dict | list):
        return "".join(f";{piece}" if isinstance(value, dict) else f";{escape(name)}={piece}" for piece in pieces)
    return (f";{escape(name)}=" if style.style == "matrix" else "") + ",".join(pieces)


def header_value(value: Any, style: ParameterStyle | None) -> str:
    if style and style.style == "json":
        return encode(value).decode()
    return ",".join(_pieces(value, bool(style and style.explode), as_text))


def _pieces(value: Any, explode: bool, write: Callable[[Any], str]) -> list[str]:
    if isinstance(value, dict):
        return [f"{write(member)}{'=' if explode else ','}{write(item)}" for member, item in value.items()]
    return [write(item) for item in (value if isinstance(value, list) else [value])]


def _bracketed(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{path}[{step}]", item)
    elif value is not None:
        yield path, value
