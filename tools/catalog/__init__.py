"""The tools that exist: one at a time for calls, and in pages for discovery."""
