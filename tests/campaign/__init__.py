"""A hunt for wrong answers among seeded, awkward programs: `python -m tests.campaign --help`."""
