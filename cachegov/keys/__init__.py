"""What goes into a key, and who shares it."""
