"""The control database as workers see it: changes, and the read lease that makes them hold at once."""
