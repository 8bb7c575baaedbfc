"""qpforms' own solvers, one algorithm a file. `routes` chooses among them."""
