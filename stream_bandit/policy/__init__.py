"""From means and widths to exact probabilities: bounds, Thompson sampling, the delay dial."""
