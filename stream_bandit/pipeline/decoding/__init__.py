"""The first stage: records in any format to batches, or to dead letters."""
