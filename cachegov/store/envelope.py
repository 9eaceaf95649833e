"""The form in which a value leaves the process."""

import os
from typing import Generic, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

T = TypeVar("T")
_FORMAT = b"\x01"
_NONCE_END = 13


class Envelope(Generic[T]):
    """Encrypts a value and ties it to its name. Whatever does not open is treated as absent."""

    def __init__(self, secret: bytes, contents: type[T]) -> None:
        self._cipher = AESGCM(secret)
        self._decode = msgspec.msgpack.Decoder(contents).decode

    def seal(self, name: bytes, value: T) -> bytes:
        nonce = os.urandom(_NONCE_END - 1)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, msgspec.msgpack.encode(value), name)

    def open(self, name: bytes, sealed: bytes) -> T | None:
        if sealed[:1] != _FORMAT:
            return None
        try:
            return self._decode(self._cipher.decrypt(sealed[1:_NONCE_END], memoryview(sealed)[_NONCE_END:], name))
        except (InvalidTag, ValueError):
            return None
