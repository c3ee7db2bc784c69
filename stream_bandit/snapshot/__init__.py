"""One versioned, data-only format for files and topics. See docs/snapshot-format.md."""
