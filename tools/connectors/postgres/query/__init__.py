"""Which SQL may run, and with which parameters."""
