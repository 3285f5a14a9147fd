"""The second pass: ask every raw sample what the first pass's estimate got wrong, and correct it."""
