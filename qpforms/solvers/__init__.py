"""Algorithms: a form goes in, and a point comes out."""
