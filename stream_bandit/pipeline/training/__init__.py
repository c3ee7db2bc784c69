"""From batches to a policy, for the live learner and for a history alike."""
