"""ICC profiles (version 4.3) of three primaries and one curve. They hold no time, so files are repeatable."""

import struct
from collections.abc import Iterable

from burstfuse.core.colour import D50_XYZ, ColourSpace, adaptation_from_d65

_HEADER_BYTES, _ENTRY_BYTES, _VERSION, _CREATED = 128, 12, 0x04300000, (2025, 1, 1, 0, 0, 0)
_SRGB_CURVE = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
_POWER, _POWER_WITH_LINE = 0, 3  # Kinds of parametric curve.


def icc_profile(space: ColourSpace) -> bytes:
    to_d50 = adaptation_from_d65(D50_XYZ)
    kind, terms = (_POWER_WITH_LINE, _SRGB_CURVE) if space.gamma is None else (_POWER, (space.gamma,))
    tags = {b"desc": _text(space.name), b"cprt": _text("No copyright"), b"wtpt": b"XYZ \0\0\0\0" + _fixed(D50_XYZ)}
    tags[b"chad"] = b"sf32\0\0\0\0" + _fixed(to_d50.ravel())
    for letter, primary in zip((b"r", b"g", b"b"), (to_d50 @ space.to_xyz).T, strict=True):
        tags[letter + b"XYZ"] = b"XYZ \0\0\0\0" + _fixed(primary)
        tags[letter + b"TRC"] = struct.pack(">4s4xH2x", b"para", kind) + _fixed(terms)
    table, data = struct.pack(">I", len(tags)), b""
    start = _HEADER_BYTES + len(table) + _ENTRY_BYTES * len(tags)
    for name, value in tags.items():
        table += struct.pack(">4sII", name, start + len(data), len(value))
        data += value + bytes(-len(value) % 4)
    header = struct.pack(">I4xI12s6H4s28x", start + len(data), _VERSION, b"mntrRGB XYZ ", *_CREATED, b"acsp")
    return (header + _fixed(D50_XYZ)).ljust(_HEADER_BYTES, b"\0") + table + data


def _fixed(values: Iterable[float]) -> bytes:
    return b"".join(struct.pack(">i", round(value * 2**16)) for value in values)


def _text(text: str) -> bytes:
    letters, head = text.encode("utf-16-be"), struct.Struct(">4s4xII4sII")
    return head.pack(b"mluc", 1, _ENTRY_BYTES, b"enUS", len(letters), head.size) + letters
