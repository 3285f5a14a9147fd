"""Find the bursts in a memory card's folders, and merge them all."""
