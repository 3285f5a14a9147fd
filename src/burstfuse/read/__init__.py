"""Turn files or arrays into a `Burst`."""

from burstfuse.read.files import read_burst
from burstfuse.read.mosaic import burst_from_arrays

__all__ = ["burst_from_arrays", "read_burst"]
