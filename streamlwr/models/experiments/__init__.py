"""Choosing settings: the next experiments, and the best one by present knowledge."""
