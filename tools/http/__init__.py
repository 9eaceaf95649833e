"""The gateway's own HTTP requests, to sources, plugins and identity providers."""
