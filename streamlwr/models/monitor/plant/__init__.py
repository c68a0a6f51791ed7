"""Watching all of a plant's sensors together."""
