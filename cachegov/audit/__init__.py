"""The record of every request: written, loaded, explained and verified."""
