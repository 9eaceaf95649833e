"""From a generated OpenAPI document to applied tools, through the commands."""

import json
import time

from tests.benchmarks.report import Row
from tests.support.gateway import Installation

OPERATIONS = 1000
LIMIT_SECONDS = 10


def run(folder, scale):
    resources = max(1, round(OPERATIONS * scale / 5))
    with Installation(folder) as installation:
        (folder / "api.json").write_text(json.dumps(_document(resources)))
        began = time.perf_counter()
        options = "--source", "erp", "--module", "erp", "--ttl", "60"
        printed = installation.run("import", "openapi", "api.json", *options).stdout
        applied = installation.run("apply", "-f", "-", input=printed).stdout
        seconds = time.perf_counter() - began
    assert applied.count("MCPTool/") == 5 * resources
    yield Row(
        f"Import and apply an OpenAPI document of {5 * resources:,} operations",
        f"{seconds:.1f} s",
        f"under {LIMIT_SECONDS * scale:g} s",
        seconds < LIMIT_SECONDS * scale,
    )


def _document(resources):
    """Five operations for each resource, whose schema has twenty fields, shared parts and a recursive member."""
    text = {"type": "string", "maxLength": 200, "nullable": True, "description": "A field of the record."}
    schemas = {
        "Address": {"type": "object", "properties": dict.fromkeys(("street", "city", "country"), text)},
        "Record": {"properties": {"id": {"type": "string", "readOnly": True}}, "required": ["id"]},
    }
    paging = [{"name": name, "in": "query", "schema": {"type": "integer", "minimum": 1}} for name in ("page", "limit")]
    paths = {}
    for number in range(resources):
        name = f"Thing{number}"
        fields = {f"field{each}": text for each in range(17)}
        fields |= {"billing": _ref("Address"), "shipping": _ref("Address"), "parent": _ref(name)}
        schemas[name] = {"allOf": [_ref("Record"), {"properties": fields, "required": ["field0"]}]}
        write = {"requestBody": {"required": True, "content": {"application/json": {"schema": _ref(name)}}}}
        paths[f"/things{number}"] = {"get": {"parameters": paging}, "post": write}
        paths[f"/things{number}/{{id}}"] = {"get": {}, "put": write, "delete": {}}
    return {
        "openapi": "3.0.3",
        "servers": [{"url": "https://erp.test"}],
        "paths": paths,
        "components": {"schemas": schemas},
    }


def _ref(name):
    return {"$ref": f"#/components/schemas/{name}"}
