"""What is left over, and persists in time."""
