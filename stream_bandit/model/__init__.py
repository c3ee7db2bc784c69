"""One ridge model for each action: its sums, its inverse and the prior that they share."""
