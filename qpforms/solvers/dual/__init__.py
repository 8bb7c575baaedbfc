"""Solvers that work on α, and need only inner products. They suit kernels and wide rows."""
