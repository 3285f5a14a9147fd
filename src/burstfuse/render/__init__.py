"""From camera RGB to a picture."""
