"""JSON and YAML values, their paths and their schemas."""
