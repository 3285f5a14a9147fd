"""What a merge did, as data, as a table and as a page."""
