"""Saved models: a checksummed Arrow container, and what goes into it."""
