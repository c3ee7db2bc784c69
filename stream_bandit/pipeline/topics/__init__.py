"""A bandit's topics: their names, their ACLs, and how each is read."""
