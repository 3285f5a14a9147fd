"""From a merged tile's sums and weights to clean camera RGB."""
