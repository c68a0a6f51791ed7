"""The textbook model: one kernel, one prior, nothing tuned."""
