"""The HTTP routes, as DRF views."""
