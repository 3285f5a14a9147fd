"""Combine the aligned frames of one tile into sums and weights per colour. No frame is demosaicked."""
