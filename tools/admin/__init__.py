"""The admin's building blocks, and its pages for manifests, tokens and history."""
