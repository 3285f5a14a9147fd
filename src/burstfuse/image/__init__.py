"""What `fuse` returns."""
