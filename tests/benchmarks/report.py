"""What a benchmark gives back. Each suite is a module with `run(folder, scale)`, which yields rows."""

from typing import NamedTuple


class Row(NamedTuple):
    work: str
    measured: str
    floor: str = ""
    # None for a figure that is only reported.
    met: bool | None = None
