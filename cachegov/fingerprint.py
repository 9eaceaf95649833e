"""The one place where cache keys are made."""

import hashlib
import hmac
from typing import NamedTuple

import msgspec
from msgspec import Struct

_encode = msgspec.json.Encoder().encode


class Boundary(Struct, frozen=True, array_like=True):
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

    __slots__ = ("_boundary", "_label", "_secret", "_tool")

    def __init__(self, secret: bytes, boundary: Boundary) -> None:
        b = boundary
        current = generation(b.tool_revision, b.source_revision, b.plugin_revisions, b.policy_version, b.flush_stamps)
        self._label = ":".join(Label(b.module, b.tool, b.version, b.tenant, current)) + ":"
        self._secret = secret
        self._boundary = hashlib.sha256(_encode(boundary)).digest()
        self._tool = f"{b.tool}\n".encode()

    def __call__(self, canonical_arguments: bytes) -> Fingerprint:
        arguments = hmac.digest(self._secret, self._tool + canonical_arguments, "sha256")
        key = hmac.digest(self._secret, b"\n" + self._boundary + arguments, "sha256").hex()
        return Fingerprint(key, self._label + key, arguments[:12].hex())
