"""From a solver's point to a Solution, and how that is shown and stored."""
