"""A simulated shop, for trying the product without traffic."""
