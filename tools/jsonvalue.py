"""JSON that keeps every digit: fractions are `Decimal`, never `float`."""

from decimal import Decimal
from typing import Any

import msgspec

# For what a caller sends, and for what a source or plugin answers.
MAX_DEPTH, MAX_RESULT_DEPTH = 64, 256

# For JSON that we wrote ourselves, whose depth has been checked.
restore = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode
# Members sorted at every depth, so that equal values give equal bytes.
canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class InvalidJson(ValueError):
    """The text continues a sentence such as "The body ...". It never quotes the input."""


def decode(data: bytes | str, max_depth: int = MAX_DEPTH) -> Any:
    try:
        value = restore(data)
    except RecursionError:
        raise InvalidJson(f"is nested more than {max_depth} levels deep") from None
    except (ArithmeticError, msgspec.ValidationError):
        raise InvalidJson("holds a number that is out of range") from None
    except ValueError as error:
        raise InvalidJson(f"is not valid JSON ({error})") from None
    brackets = data.count(b"{") + data.count(b"[") if isinstance(data, bytes) else len(data)
    if brackets > max_depth and _is_deeper(value, max_depth):
        raise InvalidJson(f"is nested more than {max_depth} levels deep")
    return value


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def pretty(encoded: bytes) -> str:
    return msgspec.json.format(encoded, indent=2).decode()


def _is_deeper(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True
