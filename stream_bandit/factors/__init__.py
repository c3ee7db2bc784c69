"""A Bayesian factorization machine. See docs/factorization.md."""
