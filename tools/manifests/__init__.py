"""Manifests: their kinds, and how they are read, checked and stored."""
