"""From dicts and frames to rows of numbers."""
