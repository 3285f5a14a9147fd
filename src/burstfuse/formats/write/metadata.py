"""The tags that name the camera and the shot."""

import io
from dataclasses import replace

from burstfuse.core.burst import Camera, Exif
from burstfuse.core.tags import LONG, SHORT, SOFTWARE, UNDEFINED, Code, Directory, Tag, text_tag
from burstfuse.formats.tiff import TiffWriter
from burstfuse.formats.write.layout import upright_tags

_SRGB, _UNCALIBRATED = 1, 65535
_EXIF_VERSION = Tag(Code.ExifVersion, UNDEFINED, b"0232")
_YCBCR_ORDER, _CENTRED = bytes((1, 2, 3, 0)), 1


def shot_tags(writer: TiffWriter, camera: Camera, *photo_tags: Tag) -> list[Tag]:
    """Write the EXIF and GPS directories, and return the tags that the first directory needs for the shot."""
    exif = camera.exif
    tags = [*exif.main, text_tag(Code.Software, SOFTWARE)]
    tags += [text_tag(code, text) for code, text in ((Code.Make, camera.make), (Code.Model, camera.model)) if text]
    photo = [_EXIF_VERSION, *exif.photo, *photo_tags]
    tags.append(Tag(Code.ExifIFD, LONG, (writer.add_directory(photo),)))
    if exif.gps:
        tags.append(Tag(Code.GPSIFD, LONG, (writer.add_directory(exif.gps),)))
    return tags


def picture_tags(*, is_srgb: bool) -> list[Tag]:
    """Return the EXIF tags that a developed picture must have."""
    space = _SRGB if is_srgb else _UNCALIBRATED
    return [Tag(Code.ColorSpace, SHORT, (space,)), Tag(Code.FlashpixVersion, UNDEFINED, b"0100"), _EXIF_VERSION]


def exif_block(camera: Camera, shape: tuple[int, ...], *, is_srgb: bool = True) -> bytes:
    """Return the EXIF of an upright picture, within the 64 kB that JPEG allows it."""
    small = ([tag for tag in tags if len(tag.values) <= 2048] for tags in camera.exif)
    writer = TiffWriter(buffer := io.BytesIO())
    photo = [*picture_tags(is_srgb=is_srgb), Tag(Code.ComponentsConfiguration, UNDEFINED, _YCBCR_ORDER)]
    photo += [Tag(Code.PixelYDimension, LONG, shape[:1]), Tag(Code.PixelXDimension, LONG, shape[1:2])]
    tags = shot_tags(writer, replace(camera, exif=Exif(*map(tuple, small))), *photo)
    writer.finish([*tags, *upright_tags(), Tag(Code.YCbCrPositioning, SHORT, (_CENTRED,))])
    return buffer.getvalue()


def exr_attributes(camera: Camera) -> dict[str, str | float]:
    """Return the shot under the names that OpenEXR has for it."""
    main, photo = Directory(camera.exif.main), camera.exif.photo_directory
    attributes: dict[str, str | float] = {
        "cameraMake": camera.make,
        "cameraModel": camera.model,
        "lensMake": photo.text(Code.LensMake),
        "lensModel": photo.text(Code.LensModel),
        "owner": main.text(Code.Copyright) or main.text(Code.Artist),
        "capDate": photo.text(Code.DateTimeOriginal),
        "expTime": photo.number(Code.ExposureTime),
        "aperture": photo.number(Code.FNumber),
        "isoSpeed": photo.number(Code.ISO),
        "nominalFocalLength": photo.number(Code.FocalLength),
    }
    return {name: value for name, value in attributes.items() if value}
