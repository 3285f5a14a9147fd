"""The challenge's score: PSNR over 8-bit RGB and SSIM over grey, each averaged over the scenes."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np

from burstfuse.challenge.layout import listing, quantise, read_rgb, unit_range
from burstfuse.challenge.metrics import SSIM_WINDOW, mu_psnr, psnr, ssim
from burstfuse.errors import InputError
from burstfuse.formats.challenge import scene_of
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.naming import named
from burstfuse.runtime.parallel import parallel_map

Place = Path | zipfile.Path
_LARGEST_RESULT = 2**31
_MOST_FLOAT = 4  # Floats may overshoot 1, but not as those from 0 to 255 do.


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """One scene's figures.

    Attributes:
        ssim: With a data range of 2, which the challenge's scorer gets by giving scikit-image none.
        ssim_range_1: With the true range, as most papers report it.
        mu_psnr: After the mu-law, at the files' full precision, if it was asked for.
    """

    name: str
    psnr: float
    ssim: float
    ssim_range_1: float
    mu_psnr: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    """Departures from the challenge's way of scoring.

    Attributes:
        any_depth: Take float and 16-bit results, and truncate them to 8 bits as the ground truth is.
        border_px: Leave out so much on every side.
        mu: Add the PSNR after this mu-law. Any depth is taken then.
    """

    any_depth: bool = False
    border_px: int = 0
    mu: float | None = None

    def __post_init__(self) -> None:
        if self.mu is not None and not 1e-6 <= self.mu <= 1e9:
            raise InputError(f"{named('mu', self.mu)} is out of range; give a positive number such as 5000.")


def score_pair(name: str, result: Array, truth: Array) -> Score:
    """Score two (H, W, 3) 8-bit images."""
    official, usual = ssim(result, truth, (2, 1))
    return Score(name=name, psnr=psnr(result, truth, 255), ssim=official, ssim_range_1=usual)


def score_results(results: Path, truth_folder: Path, rules: Rules) -> tuple[list[Score], list[str]]:
    """Score a folder or a zip file of results against every ground truth in `truth_folder`.

    Returns:
        The scores, and notes on whatever would make the challenge's scorer fail or differ.
    """
    truths, _ = _images(truth_folder, "gt")
    if not truths:
        raise InputError(f"{truth_folder} holds no files named like Scene-000-gt.tif; name the ground truth second.")
    with _opened(results) as top:
        found, beside = _images(top, "out")
        if missing := [name for name in truths if name not in found]:
            others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise InputError(
                f"{results} lacks {missing[0]}-out.tif{others}, at its top level or in one folder; predict every scene."
            )
        scores = parallel_map(lambda name: _score_files(name, found[name], truths[name], rules), truths, "Scoring")
    notes = [
        f"{name} lies beside the results' folder, so the challenge's scorer would find none." for name in beside[:1]
    ]
    if extra := [path.name for name, path in found.items() if name not in truths]:
        notes.append(f"{extra[0]} has no ground truth and was left out; the challenge's scorer would stop at it.")
    if odd := [path.name for path in found.values() if not path.name.endswith("-out.tif")]:
        notes.append(f"The challenge's scorer would not find {odd[0]}; end its name in -out.tif.")
    return scores, notes


def mean_score(scores: list[Score]) -> Score:
    after_mu_law = [it.mu_psnr for it in scores if it.mu_psnr is not None]
    return Score(
        name="mean",
        psnr=fmean(it.psnr for it in scores),
        ssim=fmean(it.ssim for it in scores),
        ssim_range_1=fmean(it.ssim_range_1 for it in scores),
        mu_psnr=fmean(after_mu_law) if after_mu_law else None,
    )


def scores_text(mean: Score) -> str:
    """Return the four lines of the challenge's scores.txt."""
    return f"PSNR: {mean.psnr}\nSSIM: {mean.ssim}\nScore: {mean.psnr}\nDEVICE: CPU"


def _score_files(name: str, result_path: Place, truth_path: Place, rules: Rules) -> Score:
    result, truth, border = read_rgb(result_path), read_rgb(truth_path), rules.border_px
    sizes = [f"{image.shape[1]}x{image.shape[0]}" for image in (result, truth)]
    if result.shape != truth.shape:
        raise InputError(f"{result_path} is {sizes[0]} but its ground truth is {sizes[1]}; predict it again.")
    if result.dtype != np.uint8 and not (rules.any_depth or rules.mu):
        raise InputError(
            f"{result_path} holds {result.dtype}, which the 2025 scorer takes for 8-bit values and scores at a few dB "
            f"or less; submit 8-bit results there, or pass {named('float', True)} to score these as they are meant."
        )
    if result.dtype.kind == "f" and result.mean() > _MOST_FLOAT * max(float(unit_range(truth).max()), 1):
        raise InputError(f"{result_path} holds floats of up to {result.max():.0f}; scale them so that white is 1.")
    if min(truth.shape[:2]) - 2 * border < SSIM_WINDOW:
        raise InputError(f"{named('border', border)} leaves too little of {sizes[1]} to score; lower it.")
    result, truth = (image[border : -border or None, border : -border or None] for image in (result, truth))
    score = score_pair(name, *(it if it.dtype == np.uint8 else quantise(unit_range(it)) for it in (result, truth)))
    return replace(score, mu_psnr=mu_psnr(unit_range(result), unit_range(truth), rules.mu)) if rules.mu else score


def _images(top: Place, role: str) -> tuple[dict[str, Place], list[str]]:
    """Return by scene the images at the top or else in the one folder there, and what lies beside that folder."""

    def entries(folder: Place) -> list[Place]:
        return list(listing(folder) if isinstance(folder, Path) else folder.iterdir())

    def by_scene(folder: Place) -> dict[str, Place]:
        return {name: path for path in entries(folder) if (name := scene_of(path.name, role))}

    if found := by_scene(top):
        return found, []
    folders = {
        it.name: images for it in entries(top) if it.is_dir() and it.name[:1] != "." and (images := by_scene(it))
    }
    if len(folders) > 1:
        raise InputError(f"{top} has Scene-NNN-{role}.tif in both {' and '.join([*folders][:2])}; keep or name one.")
    return next(iter(folders.values()), {}), [it.name for it in entries(top) if it.name not in folders]


@contextmanager
def _opened(results: Path) -> Iterator[Place]:
    if not results.is_file():
        yield results
        return
    try:
        with zipfile.ZipFile(results) as archive:
            for entry in archive.infolist():
                if entry.file_size >= _LARGEST_RESULT:
                    raise InputError(f"{results} holds {entry.filename}, of over 2 GB; leave it out.")
                # Windows PowerShell writes folders with a backslash.
                entry.filename = entry.filename.replace("\\", "/")
                archive.NameToInfo[entry.filename] = entry
            yield zipfile.Path(archive)
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{results} is damaged or not a zip file; name a folder or a zip of results.") from error
