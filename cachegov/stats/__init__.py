"""The cache's figures, for all workers together."""
