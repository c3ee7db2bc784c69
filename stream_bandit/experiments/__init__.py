"""Studies of the reward that policies earn, on worlds whose truth is known."""
