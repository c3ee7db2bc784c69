"""What an operator orders, and which version readers serve as a result."""
