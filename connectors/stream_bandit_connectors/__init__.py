"""Connectors: everything that reads or writes a broker or a file of events."""
