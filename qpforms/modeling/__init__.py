"""Everything that speaks cvxpy: the literal programs, their duals and named solvers."""
