"""The side-by-side benchmark that scripts/bench runs."""
