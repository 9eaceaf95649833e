"""Inflates a reply's body. aiohttp would take a gzip stream that stops early for a whole one."""

import zlib

# What follows a gzip member is copied at the member's end, so the input is fed in pieces.
_PIECE = 4096
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def inflated(data: bytearray, max_bytes: int) -> bytes:
    """Stops one byte past `max_bytes`. Raises `zlib.error` unless the data is one or more whole members."""
    body, inflater = bytearray(), zlib.decompressobj(_GZIP_OR_ZLIB)
    for start in range(0, len(data), _PIECE):
        piece = bytes(data[start : start + _PIECE])
        while piece:
            if inflater.eof:
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            body += inflater.decompress(piece, max_bytes + 1 - len(body))
            if len(body) > max_bytes:
                return bytes(body)
            piece = inflater.unused_data
    if not inflater.eof:
        raise zlib.error
    return bytes(body)
