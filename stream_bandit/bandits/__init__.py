"""A subclass of `Bandit` for each reward model."""
