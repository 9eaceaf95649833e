"""ToolPlane: where the tools and their cache meet the outside."""

__version__ = "0.1.0"
