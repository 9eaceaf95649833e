"""Running a tool, and checking a source."""
