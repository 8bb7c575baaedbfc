"""Solvers that work on w, with one d × d system a step. They suit tall, explicit rows."""
