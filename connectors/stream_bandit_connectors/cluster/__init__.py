"""What the connectors to a Kafka cluster share. It imports no client library."""
