"""Every route but invoke and MCP, as Django REST framework views."""
