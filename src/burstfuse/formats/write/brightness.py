"""What makes each editor show a DNG as bright as the reference, though its white lies some stops higher.

- Adobe's renderer adds BaselineExposure and BaselineExposureOffset, and sets black by ShadowScale.
- darktable reads none of these, but undoes up to 5 EV of EXIF's exposure bias. A sidecar holds the rest.
- RawTherapee clips what BaselineExposure lifts past white. Without that tag it matches its curve to the preview.
"""

import os
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from burstfuse.core.burst import Camera
from burstfuse.core.tags import BYTE, SRATIONAL, Code, Tag, fraction_tag
from burstfuse.formats.write.target import write_bytes
from burstfuse.formats.xmp import CAMERA_BIAS, LIFT, OUR_PACKET_START, xmp_packet

_DARKTABLE_MOST_BIAS_EV = 5.0
# The default exposure and black of its scene-referred workflow, for a colour and for a monochrome camera.
_DARKTABLE_DEFAULTS = {False: (0.7, -(2**-12)), True: (0.0, 0.0)}
_UNSEEN_EV = 0.1
_FINE = 2**30


@dataclass(frozen=True, slots=True, kw_only=True)
class Brightness:
    """
    Attributes:
        stops: How far the file's white lies above the reference's.
        exposure_ev: How much brighter than the reference the picture should look.
    """

    camera: Camera
    stops: float
    exposure_ev: float

    def first_tags(self, *, is_mosaic: bool) -> list[Tag]:
        """Return the tags of the first directory. A mosaic is the kind that RawTherapee opens."""
        total_ev = self.camera.baseline_ev + self.stops + self.exposure_ev
        ours = {CAMERA_BIAS: f"{self._camera_bias_ev:.6g}", LIFT: f"{self._lift_ev:.6g}"}
        return [
            fraction_tag(Code.BaselineExposure, 0 if is_mosaic else total_ev, SRATIONAL),
            *([fraction_tag(Code.BaselineExposureOffset, total_ev, SRATIONAL)] if is_mosaic else []),
            fraction_tag(Code.ShadowScale, max(self.camera.shadow_scale / 2**self.stops, 1 / _FINE), denominator=_FINE),
            Tag(Code.XMP, BYTE, xmp_packet(ours)),
        ]

    def bias_tag(self) -> Tag:
        return fraction_tag(Code.ExposureBias, self._bias_ev, SRATIONAL)

    def update_sidecar(self, dng: Path) -> None:
        """Write darktable's sidecar if the bias is not enough, or remove our stale one. Someone's edits always stay."""
        path, rest_ev = dng.with_name(dng.name + ".xmp"), _heeded(self._bias_ev) - self._bias_ev
        with suppress(OSError):
            if path.is_file() and path.read_bytes().startswith(OUR_PACKET_START.encode()):
                path.unlink()
        if abs(rest_ev) > _UNSEEN_EV and not os.path.lexists(path):
            write_bytes(path, self._sidecar(rest_ev), force=False)

    def _sidecar(self, rest_ev: float) -> bytes:
        exposure_ev, black = _DARKTABLE_DEFAULTS[self.camera.monochrome]
        # Manual mode, black, exposure, two defaults of the automatic mode, and "compensate the bias".
        settings = struct.pack("<i4fi", 0, black / 2**self.stops, exposure_ev + rest_ev, 50, -4, 1)
        step = {"num": 0, "operation": "exposure", "enabled": 1, "modversion": 6, "params": settings.hex()}
        step |= {"multi_name": "", "multi_priority": 0}
        entry = " ".join(f'darktable:{name}="{value}"' for name, value in step.items())
        return xmp_packet(
            {"darktable:xmp_version": "4", "darktable:auto_presets_applied": "0", "darktable:history_end": "1"},
            namespaces='xmlns:darktable="http://darktable.sf.net/"',
            elements=f"\n<darktable:history><rdf:Seq><rdf:li {entry}/></rdf:Seq></darktable:history>",
        )

    @property
    def _camera_bias_ev(self) -> float:
        return self.camera.exif.photo_directory.number(Code.ExposureBias)

    @property
    def _lift_ev(self) -> float:
        return self.camera.lift_ev + self.stops + self.exposure_ev

    @property
    def _bias_ev(self) -> float:
        return _heeded(self._camera_bias_ev) - self._lift_ev


def _heeded(bias_ev: float) -> float:
    return float(np.clip(bias_ev, -_DARKTABLE_MOST_BIAS_EV, _DARKTABLE_MOST_BIAS_EV))
