"""Solves and proofs in rational arithmetic."""
