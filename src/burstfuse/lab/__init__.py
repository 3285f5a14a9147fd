"""Networks, training, the budget check and export. This is the only package that imports PyTorch."""
