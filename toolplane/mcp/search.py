"""Progressive discovery: three tools that stand for a whole catalog."""

from typing import Any

from toolplane.runtime import Runtime
from tools.access.grants import may_call
from tools.catalog import discovery
from tools.catalog.descriptions import describe
from tools.catalog.registry import find_tool
from tools.errors import ToolNotFound
from tools.identity.callers import Caller
from tools.values import jsonvalue
from tools.values.schemas import ArgumentSchema

_NAME = {"type": "string", "description": "The tool's name, as search_tools gave it."}
DEFINITIONS: list[dict[str, Any]] = [
    {
        "name": "search_tools",
        "description": "Find the tools that you may call. Gives names and descriptions, best match first.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "A few keywords. Leave it out to list every tool."},
                "module": {"type": "string"},
                "limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": 20},
                "cursor": {"type": "string", "description": "The nextCursor of the page before."},
            },
            "additionalProperties": False,
        },
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": "describe_tool",
        "description": "Get one tool's full definition, with the schema of its arguments.",
        "inputSchema": {"type": "object", "properties": {"name": _NAME}, "required": ["name"]},
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": "call_tool",
        "description": "Call a tool by name. Use describe_tool first to learn its arguments.",
        "inputSchema": {
            "type": "object",
            "properties": {"name": _NAME, "arguments": {"type": "object", "default": {}}},
            "required": ["name"],
            "additionalProperties": False,
        },
    },
]
_SCHEMAS = {definition["name"]: ArgumentSchema(definition["inputSchema"]) for definition in DEFINITIONS}


def check_arguments(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if name not in _SCHEMAS:
        raise ToolNotFound
    return _SCHEMAS[name].check(arguments)


async def search_tools(runtime: Runtime, caller: Caller, arguments: dict[str, Any]) -> dict[str, Any]:
    query = discovery.ToolQuery(
        arguments.get("module"), arguments.get("query"), arguments.get("cursor"), int(arguments["limit"])
    )
    page, _ = await runtime.discovery.list_tools(caller, query)
    tools = [
        {"name": tool["name"], "module": tool["_meta"]["toolplane/tool"]["module"], "description": tool["description"]}
        for tool in jsonvalue.restore(page.tools)
    ]
    return {"tools": tools, "nextCursor": page.next_cursor}


async def describe_tool(runtime: Runtime, caller: Caller, arguments: dict[str, Any]) -> dict[str, Any]:
    tool = await find_tool(runtime.state, arguments["name"])
    if tool is None or not may_call(caller, tool):
        raise ToolNotFound
    return describe(tool)
