"""Files: their readers and writers, which do not import each other, and what those share."""
