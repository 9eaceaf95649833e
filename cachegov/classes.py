"""Each class of cached object, with its lifetime and what ends it early. docs/concepts.md has the same table."""

from typing import NamedTuple


class ObjectClass(NamedTuple):
    kept_in: str
    lifetime: str
    ended_by: str


CLASSES = {
    "result": ObjectClass(
        "Redis, or the worker's LRU",
        "`ttlSeconds`; at most `maxAgeSeconds` under `exact`, and a day under `ttl` or a watermark",
        "A flush, a change to any part of the key, or a commit in PostgreSQL",
    ),
    "schema": ObjectClass(
        "Redis, or the worker's LRU", "As a result", "A flush, or a change of schema, grants or policy"
    ),
    "catalog": ObjectClass("The worker", "Until evicted", "A change to a tool, a source or the caller's rights"),
    "decision": ObjectClass("The worker", "A 20 ms read lease, renewed", "Any change that it depends on, or an expiry"),
    "connection check": ObjectClass("The worker", "A watermark's `everySeconds`", "A change of source or context"),
    "prepared statement": ObjectClass("The PostgreSQL connection", "The connection's", "Its plan: every computation"),
    "page cursor": ObjectClass("The caller", "Stated in the cursor", "A change of scope, policy or delivered rows"),
}
