"""Which of many inputs earn a place in the model."""
