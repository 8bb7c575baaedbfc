"""The named programs as cvxpy Problems, and their duals."""
