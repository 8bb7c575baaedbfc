"""The caller's arguments, validated, and the rows as an operator: dense, sparse or a kernel's."""
