"""The target as a function of the present features."""
