"""What the learner measures about itself. It is small, and travels in the checkpoint."""
