"""The untuned default against a textbook lower bound that is tuned on the truth."""
