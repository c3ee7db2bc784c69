"""Bart and our defaults on the simulated home page."""
