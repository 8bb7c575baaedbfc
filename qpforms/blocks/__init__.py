"""The linear solver and its certificate over blocks of rows; see docs/dask.md."""
