"""Paths into a JSON value, such as `data.rows[0]`."""

import re
from functools import lru_cache
from typing import Any

PATH = re.compile(r"(\$\.?)?([^.\[\]]+|\[\d+\])?(\.[^.\[\]]+|\[\d+\])*")
_STEP = re.compile(r"\[(\d+)\]|([^.\[\]]+)")


@lru_cache(maxsize=4096)
def steps_of(path: str | None) -> tuple[str | int, ...]:
    bare = re.sub(r"^\$(?=$|[.\[])", "", path or "")
    return tuple(int(index) if index else member for index, member in _STEP.findall(bare))


def select(value: Any, path: str | None) -> Any:
    """Raises `LookupError` if there is nothing at the path."""
    for step in steps_of(path):
        if not isinstance(value, list if isinstance(step, int) else dict):
            raise LookupError
        value = value[step]  # type: ignore[index]
    return value
