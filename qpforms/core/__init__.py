"""The common form of all programs and its certificate. No cvxpy, and no solver."""
