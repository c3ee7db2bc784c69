"""Choosing and rewarding over HTTP."""
