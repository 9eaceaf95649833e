"""Upstream MCP servers, over Streamable HTTP."""
