"""RowPage cursors. One holds how many rows were delivered and their digest, so no server keeps anything for it."""

import os
import struct
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tools.connectors.base import Call
from tools.errors import ValidationFailed
from tools.keys import derive_key
from tools.values import jsonvalue

CURSOR_SECONDS = 1800
# A cached page leaves its reader most of its cursor's life.
MAX_PAGE_SECONDS = 300
DIGEST_BYTES = 16
CURSOR_LENGTH = 76
_LAYOUT = struct.Struct(f">Q{DIGEST_BYTES}sIx")
_NONCE_BYTES = 12
RESTART = "Call again without the cursor."


class Position(NamedTuple):
    rows: int
    digest: bytes
    expires_at: int


def seal(call: Call, rows: int, digest: bytes) -> str:
    """Encrypted, since the digest covers values that are then redacted."""
    nonce, plain = os.urandom(_NONCE_BYTES), _LAYOUT.pack(rows, digest, int(time.time()) + CURSOR_SECONDS)
    return urlsafe_b64encode(nonce + AESGCM(derive_key("cursors")).encrypt(nonce, plain, _binding(call))).decode()


def position_of(call: Call) -> Position | None:
    if not (cursor := call.arguments.get("cursor")):
        return None
    try:
        sealed = urlsafe_b64decode(cursor)
        plain = AESGCM(derive_key("cursors")).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], _binding(call))
    except (InvalidTag, ValueError):
        raise ValidationFailed(
            "arguments.cursor: it was not made for this caller, these arguments and the current policy.", RESTART
        ) from None
    position = Position(*_LAYOUT.unpack(plain))
    if position.expires_at <= time.time():
        raise ValidationFailed("arguments.cursor: it has expired.", RESTART)
    return position


def _binding(call: Call) -> bytes:
    return jsonvalue.encode([call.audience, {name: each for name, each in call.arguments.items() if name != "cursor"}])
