"""Users' files as rows, labels and weights; see docs/command-line.md."""
