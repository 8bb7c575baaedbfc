"""cvxpy's solvers, on a named program or on any other convex QP."""
