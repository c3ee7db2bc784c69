"""The published study: how much acting on a lower bound gains when learning from a log."""
