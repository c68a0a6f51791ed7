"""The `streamlwr` command."""
