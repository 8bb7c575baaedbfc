"""Any convex QP as arrays: reduce it, solve it, refine the answer and prove it."""
