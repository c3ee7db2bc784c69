"""A contextual bandit for teams on Kafka."""
