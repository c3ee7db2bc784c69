"""How a context becomes a vector: named features first, then a model's columns."""
