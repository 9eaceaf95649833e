"""How many calls may run, wait and arrive."""
