"""PostgreSQL's text for a value, as JSON. The transaction fixes every setting that shapes that text."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

Reader = Callable[[str], Any]
MAX_SAFE_INTEGER = 2**53 - 1
_WHOLE_HOURS = re.compile(r"(?<=:\d\d)((?:\.\d+)?[+-]\d\d)(?= BC|$)")
_QUOTED = r'"(?:[^"\\]++|\\.|"")*+"'
_FIELD = re.compile(rf"({_QUOTED}|[^,)]*+)[,)]", re.DOTALL)
_ESCAPE = re.compile(r'\\(.)|"(")', re.DOTALL)


def _integer(text: str) -> int | str:
    return number if abs(number := int(text)) <= MAX_SAFE_INTEGER else text


def _float(text: str) -> Decimal | str:
    return number if (number := Decimal(text)).is_finite() else text


def _zoned(text: str) -> str:
    return _WHOLE_HOURS.sub(r"\1:00", text)


def _timestamp(text: str) -> str:
    return text.replace(" ", "T", 1)


# By the name of the type's output function. Any other type is its text.
SCALARS: dict[str, Reader] = {
    "boolout": "t".__eq__,
    **dict.fromkeys(("int2out", "int4out", "int8out", "oidout"), _integer),
    **dict.fromkeys(("float4out", "float8out"), _float),
    "timetz_out": _zoned,
    "timestamp_out": _timestamp,
    "timestamptz_out": lambda text: _zoned(_timestamp(text)),
}


def array_reader(element: Reader, delimiter: str) -> Reader:
    pattern = re.compile(rf"[{{}}]|{_QUOTED}|[^{{}}{re.escape(delimiter)}]++", re.DOTALL)

    def read(text: str) -> Any:
        open_lists: list[list[Any]] = [[]]
        # Bounds other than 1 come first, as in `[0:1]={a,b}`.
        for match in pattern.finditer(text, text.index("{")):
            token = match[0]
            if token == "{":
                open_lists.append([])
            elif token == "}":
                closed = open_lists.pop()
                open_lists[-1].append(closed)
            else:
                open_lists[-1].append(None if token == "NULL" else element(_unquote(token)))
        return open_lists[0][0]

    return read


def composite_reader(fields: Sequence[tuple[str, Reader]]) -> Reader:
    def read(text: str) -> dict[str, Any]:
        # A row of no fields is written as a row of one NULL is.
        tokens = zip(fields, _FIELD.findall(text, 1), strict=bool(fields))
        return {name: reader(_unquote(token)) if token else None for (name, reader), token in tokens}

    return read


def _unquote(token: str) -> str:
    return _ESCAPE.sub(r"\1\2", token[1:-1]) if token[0] == '"' else token
