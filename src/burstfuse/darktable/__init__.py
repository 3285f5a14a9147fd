"""darktable's plug-in: the Lua script, its installer, and the merge that it runs."""
