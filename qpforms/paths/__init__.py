"""Whole solution paths, and the map between ν and C."""
