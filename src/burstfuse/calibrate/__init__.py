"""Measure the sensor and the exposures from the pixels. Metadata is only a prior."""
