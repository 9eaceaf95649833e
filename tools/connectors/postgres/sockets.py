"""How much libpq has read from a socket, which libpq itself does not tell."""

import socket
import sys
from fcntl import ioctl
from termios import FIONREAD

# Where Linux's `struct tcp_info` has `tcpi_bytes_received`.
_RECEIVED = slice(128, 136)


def bytes_read(descriptor: int) -> int:
    """Always 0 outside Linux. FIONREAD alone would not do, since libpq goes on reading for as long as bytes arrive."""
    if sys.platform != "linux":
        return 0
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as copy:
        received = copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _RECEIVED.stop)[_RECEIVED]
    unread = ioctl(descriptor, FIONREAD, bytes(4))
    return int.from_bytes(received, sys.byteorder) - int.from_bytes(unread, sys.byteorder)
