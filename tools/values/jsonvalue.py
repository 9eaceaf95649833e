"""JSON that keeps every digit: fractions are `Decimal`, never `float`."""

from decimal import Decimal
from itertools import accumulate
from typing import Any

import msgspec

# For what a caller sends, and for what a source or plugin answers.
MAX_DEPTH, MAX_RESULT_DEPTH = 64, 256

# For JSON that we wrote ourselves, whose depth has been checked.
restore = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode
# Members sorted at every depth, so that equal values give equal bytes.
canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
# Brackets become the signed bytes 1 and -1.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))


class InvalidJson(ValueError):
    """The text continues a sentence such as "The body ...". It never quotes the input."""


def decode(data: bytes, max_depth: int = MAX_DEPTH) -> Any:
    # Before parsing, since the parser recurses, and Python's own limit can lie beyond the end of a thread's stack.
    if data.count(b"{") + data.count(b"[") > max_depth and _depth(data) > max_depth:
        raise InvalidJson(f"is nested more than {max_depth} levels deep")
    try:
        return restore(data)
    except (ArithmeticError, msgspec.ValidationError):
        raise InvalidJson("holds a number that is out of range") from None
    except ValueError as error:
        raise InvalidJson(f"is not valid JSON ({error})") from None


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def pretty(encoded: bytes) -> str:
    return msgspec.json.format(encoded, indent=2).decode()


def _depth(data: bytes) -> int:
    """How deep a parser gets in this text, or up to its first fault."""
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    # Most strings are now empty. Dropping two quotes at a time leaves the rest on the same side of theirs.
    steps = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(memoryview(steps).cast("b")), default=0)
