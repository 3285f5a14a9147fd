"""Layers that several networks share. Padding is always an integer, so that fvcore counts every convolution."""
