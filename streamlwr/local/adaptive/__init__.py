"""The self-tuning model, with a module for each part. docs/method.md has the equations."""
