"""The join of impressions with rewards, on event time. It does no I/O and reads no clock."""
