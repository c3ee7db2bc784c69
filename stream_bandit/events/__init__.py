"""What comes in: records of JSON, and the columnar batches that they are decoded into."""
