"""What REST and MCP share."""
