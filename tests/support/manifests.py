"""Short ways to write manifests. Tests share servers, so each makes names of its own with `unique`."""

import secrets

CACHED = {"enabled": True}
SHARED = {"enabled": True, "scope": "shared"}


def unique(stem):
    return f"{stem}-{secrets.token_hex(4)}"


def manifest(kind, name, metadata=None, **spec):
    return {"apiVersion": "erpbridge.io/v1", "kind": kind, "metadata": {"name": name, **(metadata or {})}, "spec": spec}


def tool(name, execution, *, module="default", version="1.0.0", **spec):
    """Unless it has a schema, it takes any argument."""
    spec.setdefault("inputSchema", {"additionalProperties": True})
    return manifest("MCPTool", name, {"module": module, "version": version}, execution=execution, **spec)
