"""Which reads a write is likely to change, judged by their paths."""

import re
from collections import defaultdict
from collections.abc import Mapping

_Path = tuple[str, ...]
_NOT_A_RESOURCE = re.compile(r"\{\}|api|apis|rest|v?\d[\w.-]*")


class Reads:
    def __init__(self, paths: Mapping[str, str]) -> None:
        """`paths` maps each read's name to its path."""
        self._at: defaultdict[_Path, list[str]] = defaultdict(list)
        self._within: defaultdict[_Path, list[str]] = defaultdict(list)
        for name, path in paths.items():
            steps = _steps(path)
            self._at[steps].append(name)
            for length in range(1, len(steps) + 1):
                self._within[steps[:length]].append(name)

    def changed_by(self, path: str) -> list[str]:
        """The reads within the write's nearest collection that has any, and those on the way to it."""
        steps = _steps(path)
        for length in range(len(steps), 0, -1):
            collection = steps[:length]
            if collection in self._within and not _NOT_A_RESOURCE.fullmatch(collection[-1]):
                above = [name for shorter in range(1, length) for name in self._at.get(steps[:shorter], ())]
                return sorted(above + self._within[collection])
        on_the_way = {steps, *(steps[:length] for length in range(1, len(steps)))}
        return sorted(name for each in on_the_way for name in self._at.get(each, ()))


def _steps(path: str) -> _Path:
    """`/Orders.json`, `/orders:batchCreate` and `/orders` are one collection."""
    segments = filter(None, re.split(r"[?#]", path)[0].lower().split("/"))
    return tuple("{}" if "{" in each else re.sub(r"\.(json|xml)$|:.*", "", each) for each in segments)
