"""A result ready to be spliced into replies, and a failure ready to be shared."""

from enum import IntEnum

import msgspec
from msgspec import Struct

from tools.errors import GatewayError
from tools.upstream import Upstream
from tools.values import jsonvalue


class Form(IntEnum):
    OBJECT = 0
    STRING = 1
    OTHER = 2
    # A whole MCP result.
    MCP = 3


class Entry(Struct, frozen=True, array_like=True, gc=False):
    # The result as JSON.
    body: bytes
    # `quoted(body)`, or empty if it was not worth keeping.
    text: bytes
    form: Form
    origin: str
    computed_at: float
    # Infinite for no expiry.
    expires_at: float
    compute_micros: int
    # The members of the provenance that are the same for every reply, as JSON without braces.
    provenance: bytes
    proof: bytes | None = None
    # `Upstream` as JSON, or empty; and whether a model needs to see it.
    upstream: bytes = b""
    has_news: bool = False

    def unstored(self) -> "Entry":
        """For an entry that the store did not take, which therefore has no expiry to report."""
        members = jsonvalue.restore(b"{%b}" % self.provenance) | {"expiresAt": None}
        return msgspec.structs.replace(self, provenance=jsonvalue.encode(members)[1:-1])

    @property
    def text_content(self) -> bytes:
        """The result as a JSON string, for MCP."""
        return self.body if self.form is Form.STRING else self.text or quoted(self.body)

    @property
    def size(self) -> int:
        """With an allowance for the name, and the objects around the bytes."""
        return (
            len(self.body) + len(self.text) + len(self.provenance) + len(self.proof or b"") + len(self.upstream) + 900
        )


def quoted(body: bytes) -> bytes:
    return msgspec.json.encode(body.decode())


class Failure(Struct, frozen=True, array_like=True):
    """An error as it is handed to each waiter, in this process or another."""

    name: str
    status: int
    message: str
    suggestion: str
    retry_after: float | None
    is_refusal: bool
    mcp_result: bytes | None
    upstream: Upstream | None = None

    @classmethod
    def of(cls, error: GatewayError) -> "Failure":
        return cls(*(getattr(error, field) for field in cls.__struct_fields__))

    def error(self) -> GatewayError:
        error = GatewayError(self.message)
        vars(error).update(msgspec.structs.asdict(self))
        return error
