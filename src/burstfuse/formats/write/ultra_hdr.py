"""Ultra HDR: an ordinary JPEG, followed by a second that says how much brighter an HDR screen shows each pixel.

The gain map is described twice, by ISO 21496-1 and by Adobe's hdrgm XMP, and found through a multi-picture index
(CIPA DC-007).
"""

import struct
from typing import BinaryIO

import numpy as np

from burstfuse.core.tags import LONG, UNDEFINED
from burstfuse.formats.write.jpeg import APP1, APP2, START, jpeg_body, segment
from burstfuse.formats.xmp import xmp_packet
from burstfuse.runtime.arrays import Floats

_XMP, _ISO = b"http://ns.adobe.com/xap/1.0/\0", b"urn:iso:std:iso:ts:21496:-1\0"
_HDRGM = 'xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"'
_CONTAINER = (
    'xmlns:Container="http://ns.google.com/photos/1.0/container/" '
    'xmlns:Item="http://ns.google.com/photos/1.0/container/item/"'
)
_VERSION = {"hdrgm:Version": "1.0"}
_ISO_VERSIONS = bytes(4)  # The least that a reader needs, and the writer's.
_IN_BASE_COLOURS = 0x40
_DENOMINATOR = 10**6
_LEAST_PEAK_STOPS = 0.1  # Readers refuse a map without any range.
_MAP_QUALITY = 90
_MPF_VERSION, _MPF_COUNT, _MPF_ENTRIES, _PRIMARY_IMAGE = 0xB000, 0xB001, 0xB002, 0x030000
_MPF_HEADER_AT = 8  # Offsets count from the TIFF header, which follows the marker, the length and the name.


def write_ultra_hdr(file: BinaryIO, segments: bytes, body: bytes, stops: Floats) -> None:
    """Write a JPEG from its metadata `segments` and `body`, with an (h, w) gain map of `stops` from 0 up."""
    peak = round(max(float(stops.max()), _LEAST_PEAK_STOPS), 3)
    levels = np.rint(stops * (255 / peak)).clip(0, 255).astype(np.uint8)
    gain_map = START + _map_segments(peak) + jpeg_body(levels, _MAP_QUALITY)
    items = "".join(
        f'<rdf:li rdf:parseType="Resource"><Container:Item Item:Mime="image/jpeg" {facts}/></rdf:li>'
        for facts in ('Item:Semantic="Primary"', f'Item:Semantic="GainMap" Item:Length="{len(gain_map)}"')
    )
    directory = f"\n<Container:Directory><rdf:Seq>{items}</rdf:Seq></Container:Directory>"
    packet = xmp_packet(_VERSION, namespaces=f"{_HDRGM} {_CONTAINER}", elements=directory)
    head = START + segments + segment(APP1, _XMP + packet) + segment(APP2, _ISO + _ISO_VERSIONS)
    size = len(head) + len(_index(0, 0, 0)) + len(body)
    file.writelines([head, _index(size, len(gain_map), size - len(head) - _MPF_HEADER_AT), body, gain_map])


def _map_segments(peak_stops: float) -> bytes:
    # In the order of ISO 21496-1.
    facts = {"HDRCapacityMin": 0, "HDRCapacityMax": peak_stops, "GainMapMin": 0, "GainMapMax": peak_stops}
    facts |= {"Gamma": 1, "OffsetSDR": 0, "OffsetHDR": 0}
    properties = _VERSION | {f"hdrgm:{name}": f"{value:g}" for name, value in facts.items()}
    packet = xmp_packet(properties | {"hdrgm:BaseRenditionIsHDR": "False"}, namespaces=_HDRGM)
    fractions = b"".join(struct.pack(">II", round(value * _DENOMINATOR), _DENOMINATOR) for value in facts.values())
    return segment(APP1, _XMP + packet) + segment(APP2, _ISO + _ISO_VERSIONS + bytes([_IN_BASE_COLOURS]) + fractions)


def _index(primary_size: int, map_size: int, map_offset: int) -> bytes:
    entries = struct.pack(">IIII", _PRIMARY_IMAGE, primary_size, 0, 0) + struct.pack(
        ">IIII", 0, map_size, map_offset, 0
    )
    head = b"MM\0*" + struct.pack(">IH", 8, 3)
    head += struct.pack(">HHI4s", _MPF_VERSION, UNDEFINED, 4, b"0100") + struct.pack(">HHII", _MPF_COUNT, LONG, 1, 2)
    last = struct.Struct(">HHIII")  # With the offset of the next directory, of which there is none.
    head += last.pack(_MPF_ENTRIES, UNDEFINED, len(entries), len(head) + last.size, 0)
    return segment(APP2, b"MPF\0" + head + entries)
