"""W3C trace context."""

import re
from random import getrandbits

from msgspec import Struct

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-([0-9a-f]{2})(-.*)?")
_TRACESTATE = re.compile(r"[ -~]{1,512}")


class Trace(Struct, frozen=True):
    trace_id: str
    flags: str = "00"
    state: str | None = None

    @classmethod
    def parse(cls, parent: object, state: object = None) -> "Trace | None":
        """None for a malformed `traceparent`, which the standard says to ignore."""
        match = _TRACEPARENT.fullmatch(parent) if isinstance(parent, str) else None
        if match is None:
            return None
        return cls(match[1], match[2], state if isinstance(state, str) and _TRACESTATE.fullmatch(state) else None)

    def headers(self) -> dict[str, str]:
        """For one outgoing call, which is a span of its own."""
        parent = {"traceparent": f"00-{self.trace_id}-{getrandbits(64) or 1:016x}-{self.flags}"}
        return parent | {"tracestate": self.state} if self.state else parent
