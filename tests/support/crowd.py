"""More clients than a test could have threads."""

import http.client
import json
import resource
import socket
from contextlib import ExitStack, contextmanager


@contextmanager
def crowd(server, requests):
    """A connection for each of these byte strings, with it sent."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536) if most > 0 else 65_536, most))
    with ExitStack() as stack:
        connections = []
        for request in requests:
            connections.append(stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 120)))
            connections[-1].sendall(request)
        yield connections


def post(path, body, token=None, length=None):
    """With `length`, the request promises more than it sends."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length or len(body)}"]
    lines += [f"Authorization: Bearer {token}"] * bool(token)
    return "\r\n".join([*lines, "", ""]).encode() + body


def reply_on(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())
