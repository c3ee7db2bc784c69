"""The part of a row's work that cannot be skipped, timed alone. A module for each suite."""
