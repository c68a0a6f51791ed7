"""The two local models, and how rows reach their compiled code."""
