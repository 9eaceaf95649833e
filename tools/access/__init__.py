"""Who may call what, and in which context."""
