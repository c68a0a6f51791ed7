"""Counts, pass/fail and positive targets: the self-tuning model blended with a GLM."""
