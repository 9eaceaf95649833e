"""The control database as workers see it: changes, and the read window that makes them hold at once."""
