"""The propositions, and the verdicts on them."""
