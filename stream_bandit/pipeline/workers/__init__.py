"""The long-running worker, and the second stage: join, learn and publish."""
