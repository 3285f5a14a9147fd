"""Turn files or arrays into a `Burst`."""
