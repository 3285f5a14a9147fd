"""EXR, TIFF, JPEG and PNG."""

from typing import BinaryIO

import cv2

from burstfuse.arrays import Array, Floats
from burstfuse.errors import OutputError
from burstfuse.parallel import core_count
from burstfuse.read.tags import SOFTWARE

# Red, green, blue and white of sRGB, as x and y.
_CHROMATICITIES = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def write_linear(file: BinaryIO, kind: str, linear_srgb: Floats) -> None:
    """Write contiguous (H, W, 3) float32 as ``"exr"`` or ``"tif"``."""
    if kind == "tif":
        import tifffile

        tifffile.imwrite(file, linear_srgb, photometric="rgb", software=SOFTWARE, metadata=None)
        return
    import OpenEXR

    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage, "chromaticities": _CHROMATICITIES}
    OpenEXR.set_global_thread_count(core_count())
    OpenEXR.File(header, {"RGB": linear_srgb}).write(file)


def write_display(file: BinaryIO, kind: str, display_srgb: Array) -> None:
    """Write (H, W, 3) uint8 as ``"jpg"`` or ``"png"``."""
    ok, data = cv2.imencode(f".{kind}", cv2.cvtColor(display_srgb, cv2.COLOR_RGB2BGR), _JPEG if kind == "jpg" else ())
    if not ok:
        raise OutputError(f"The picture is too large for a .{kind} file; write a .tif instead.")
    file.write(data)
