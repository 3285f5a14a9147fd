"""Everything that is decided about a burst before its pixels are merged."""
