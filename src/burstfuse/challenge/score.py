"""The challenge's score: PSNR over 8-bit RGB and SSIM over grey, each averaged over the scenes."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from burstfuse.challenge.layout import find_images, quantise, read_rgb, unit_range
from burstfuse.errors import InputError
from burstfuse.formats.challenge import scene_of
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.parallel import parallel_map

_BEST_PSNR = 100.0  # Stands for identical images, since JSON has no infinity.
_LARGEST_RESULT = 2**31


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """One scene's figures.

    Attributes:
        ssim: With a data range of 2, which the challenge's scorer gets by giving scikit-image none.
        ssim_range_1: With the true range, as most papers report it.
    """

    name: str
    psnr: float
    ssim: float
    ssim_range_1: float


def score_pair(name: str, result: Array, truth: Array) -> Score:
    """Score two (H, W, 3) 8-bit images."""
    from skimage.color import rgb2gray
    from skimage.metrics import structural_similarity

    squared = float(np.mean(np.square(result.astype(np.int32) - truth)))
    greys = rgb2gray(truth), rgb2gray(result)
    ssim, ssim_range_1 = (float(structural_similarity(*greys, data_range=span)) for span in (2, 1))
    psnr = float(10 * np.log10(255**2 / squared)) if squared else _BEST_PSNR
    return Score(name=name, psnr=psnr, ssim=ssim, ssim_range_1=ssim_range_1)


def score_results(results: Path, truth_folder: Path) -> list[Score]:
    """Score a folder or a zip file of results against every ground truth in `truth_folder`."""
    truths = find_images(truth_folder, "gt")
    if not truths:
        raise InputError(f"{truth_folder} holds no files named like Scene-000-gt.tif; name the ground truth second.")
    with _opened(results) as found:
        if missing := [name for name in truths if name not in found]:
            others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise InputError(f"{results} lacks {missing[0]}-out.tif{others} at its top level; predict every scene.")
        return parallel_map(lambda name: _score_files(name, found[name], truths[name]), truths, "Scoring")


def _score_files(name: str, result_path: Path | zipfile.Path, truth_path: Path) -> Score:
    result, truth = read_rgb(result_path), read_rgb(truth_path)
    if result.shape != truth.shape:
        sizes = [f"{image.shape[1]}x{image.shape[0]}" for image in (result, truth)]
        raise InputError(f"{result_path} is {sizes[0]} but its ground truth is {sizes[1]}; predict it again.")
    stored = np.rint(255 * unit_range(result).clip(0, 1)).astype(np.uint8)
    return score_pair(name, stored, quantise(unit_range(truth)))


def mean_score(scores: list[Score]) -> Score:
    psnr, ssim, ssim_range_1 = np.mean([(it.psnr, it.ssim, it.ssim_range_1) for it in scores], 0).tolist()
    return Score(name="mean", psnr=psnr, ssim=ssim, ssim_range_1=ssim_range_1)


@contextmanager
def _opened(results: Path) -> Iterator[dict[str, Path | zipfile.Path]]:
    """Give the results by scene name."""
    if not results.is_file():
        yield dict(find_images(results, "out"))
        return
    try:
        with zipfile.ZipFile(results) as archive:
            # As for the challenge's server, files within folders do not count.
            entries = [entry.filename for entry in archive.infolist() if entry.file_size < _LARGEST_RESULT]
            yield {name: zipfile.Path(archive, entry) for entry in entries if (name := scene_of(entry, "out"))}
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{results} is damaged or not a zip file; name a folder or a zip of results.") from error
