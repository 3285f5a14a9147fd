"""Find where each point of one frame lies in another."""
