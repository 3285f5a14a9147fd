"""A DNG's colour matrix and white balance (DNG 1.4, chapter 6)."""

import numpy as np

from burstfuse.core.colour import SRGB_TO_XYZ, adaptation_from_d65, colour_temperature
from burstfuse.core.tags import D65, Code, Directory
from burstfuse.runtime.arrays import Array

# EXIF's light sources.
_KELVINS = {1: 5500, 2: 4150, 3: 2850, 4: 5500, 9: 5500, 10: 6500, 11: 7500, 12: 6400, 13: 5050, 14: 4150, 15: 3525}
_KELVINS |= {16: 2925, 17: 2850, 18: 5500, 19: 6500, 20: 5500, D65: 6500, 22: 7500, 23: 5000, 24: 3200}
_CALIBRATIONS = (
    (Code.CalibrationIlluminant2, Code.ColorMatrix2, Code.CameraCalibration2),
    (Code.CalibrationIlluminant1, Code.ColorMatrix1, Code.CameraCalibration1),
)
_SEARCH_STEPS = 12


def is_sound_matrix(xyz_to_camera: Array) -> bool:
    return is_sound_white((xyz_to_camera @ SRGB_TO_XYZ).sum(1)) and bool(np.linalg.cond(xyz_to_camera) < 1e3)


def is_sound_white(white: Array) -> bool:
    return bool(len(white) == 3 and np.isfinite(white).all() and white.min() > white.max() / 100 > 0)


def dng_neutral(first: Directory) -> Array:
    """Return the camera's response to the scene's white, or nothing if the tags do not give it."""
    xy, calibrations = first.numbers(Code.AsShotWhiteXY), _calibrations(first)
    if Code.AsShotNeutral in first or len(xy) != 2 or not calibrations:
        return first.numbers(Code.AsShotNeutral)
    white_xyz = np.array([*xy, 1 - xy.sum()])
    return _interpolated(calibrations, white_xyz) @ white_xyz if is_sound_white(white_xyz) else np.empty(0)


def dng_matrix(first: Directory, neutral: Array | None) -> Array | None:
    """Return the matrix from XYZ under D65 to the camera under the light that it sees as `neutral`, by default D65."""
    calibrations = _calibrations(first)
    if len(calibrations) < 2:
        return next(iter(calibrations.values()), None)
    white_xyz = SRGB_TO_XYZ.sum(1)
    daylight = _interpolated(calibrations, white_xyz)
    if neutral is None:
        return daylight
    # The matrix depends on the light, and the light is found through the matrix.
    matrix = daylight
    for _ in range(_SEARCH_STEPS):
        if not is_sound_matrix(matrix) or not is_sound_white(white_xyz := np.linalg.solve(matrix, neutral)):
            return daylight
        matrix = (matrix + _interpolated(calibrations, white_xyz)) / 2
    adapted = matrix @ adaptation_from_d65(white_xyz)
    return adapted if is_sound_matrix(adapted) else daylight


def _calibrations(first: Directory) -> dict[int, Array]:
    """Return the matrices from XYZ to this very camera, by their light's temperature, which is 0 where unknown."""
    found: dict[int, Array] = {}
    balance = first.numbers(Code.AnalogBalance)
    is_ours = first.text(Code.CameraCalibrationSignature) == first.text(Code.ProfileCalibrationSignature)
    for light, matrix_code, correction_code in _CALIBRATIONS:
        if (matrix := first.numbers(matrix_code)).size == 9:
            matrix, correction = matrix.reshape(3, 3), first.numbers(correction_code)
            if is_ours and correction.size == 9 and is_sound_matrix(corrected := correction.reshape(3, 3) @ matrix):
                matrix = corrected
            if is_sound_matrix(matrix := balance[:, None] * matrix if is_sound_white(balance) else matrix):
                found.setdefault(_KELVINS.get(int(first.number(light)), 0), matrix)
    return {kelvin: matrix for kelvin, matrix in found.items() if kelvin} or found


def _interpolated(calibrations: dict[int, Array], white_xyz: Array) -> Array:
    warm, cool = min(calibrations), max(calibrations)
    if warm == cool:
        return calibrations[warm]
    share = np.clip((1 / colour_temperature(white_xyz) - 1 / cool) / (1 / warm - 1 / cool), 0, 1)
    return share * calibrations[warm] + (1 - share) * calibrations[cool]
