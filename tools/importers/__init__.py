"""Proposes manifests from what a service says about itself. Nothing here stores anything."""
