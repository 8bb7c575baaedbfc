"""Arithmetic that knows no SVM: double-doubles, integers, compiled loops, threads and time."""
