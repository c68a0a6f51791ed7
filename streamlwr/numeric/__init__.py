"""Compiling, pinning and small solvers."""
