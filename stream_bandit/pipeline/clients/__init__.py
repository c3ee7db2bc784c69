"""Choosing in the user's own process, with a policy that follows the topics."""
