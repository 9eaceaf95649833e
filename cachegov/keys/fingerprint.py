"""The one place where cache keys are made."""

import hashlib
import hmac
from typing import NamedTuple

import msgspec
from msgspec import Struct

_encode = msgspec.json.Encoder().encode


class Boundary(Struct, frozen=True, array_like=True, gc=False):
    """All of a key but the arguments. Audit records store it by position, so add parts only at the end."""

    object_class: str
    tenant: str
    environment: str
    region: str
    scope: str
    subject: str
    module: str
    tool: str
    version: str
    tool_revision: str
    source_revision: str
    plugin_revisions: str
    policy_version: str
    # A keyed digest of the execution context.
    context: str
    schema_version: str
    credential_version: str
    watermark: str
    flush_stamps: str


class Label(NamedTuple):
    """The readable start of an entry's name, by which flushes and sweeps find it."""

    module: str
    tool: str
    version: str
    tenant: str
    generation: str

    @classmethod
    def of(cls, name: str) -> "Label":
        return cls(*name.split(":")[:5])

    @staticmethod
    def tool_of(name: str) -> str:
        return name.split(":", 2)[1]


class Fingerprint(Struct, frozen=True, gc=False):
    key: str
    # The entry's name in the store: its label, then the key.
    name: str
    # Equal for equal arguments to one tool, whoever calls.
    arguments: str


def generation(
    tool_revision: str, source_revision: str, plugin_revisions: str, policy_version: str, stamps: str
) -> str:
    """The parts that the control database decides. An entry whose generation is not the current one is an orphan."""
    return hashlib.sha256(
        _encode([tool_revision, source_revision, plugin_revisions, policy_version, stamps])
    ).hexdigest()[:12]


class Fingerprinter:
    """Makes the keys of one boundary."""

    __slots__ = ("_boundary", "_keyed", "_label", "_tool")

    def __init__(self, keyed: hmac.HMAC, boundary: Boundary) -> None:
        b = boundary
        current = generation(b.tool_revision, b.source_revision, b.plugin_revisions, b.policy_version, b.flush_stamps)
        self._label = ":".join(Label(b.module, b.tool, b.version, b.tenant, current)) + ":"
        self._keyed = keyed
        # No tool's name starts with a line end, so the two digests below never have the same input.
        self._boundary = b"\n" + hashlib.sha256(_encode(boundary)).digest()
        self._tool = f"{b.tool}\n".encode()

    def __call__(self, canonical_arguments: bytes) -> Fingerprint:
        of_arguments, of_key = self._keyed.copy(), self._keyed.copy()
        of_arguments.update(self._tool + canonical_arguments)
        arguments = of_arguments.digest()
        of_key.update(self._boundary + arguments)
        key = of_key.hexdigest()
        return Fingerprint(key, self._label + key, arguments[:12].hex())
