"""Fits on arrays: select groups by a convex program, refit them, and choose the penalty."""
