"""Where entries and leases are kept."""
