"""Playing a log through models."""
