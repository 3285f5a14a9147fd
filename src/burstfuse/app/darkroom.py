"""The pictures of an open burst. Each step keeps its result, so that a change repeats only the steps after it."""

import io
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

from burstfuse import Analysis, Box, Burst, FusedImage, View, analyse, fuse, read_burst
from burstfuse.app.library import Stack
from burstfuse.app.recent import Recent
from burstfuse.app.settings import WB, finish_of
from burstfuse.formats.read.mosaic import with_settings
from burstfuse.report.alone import ReferenceAlone, without_grain
from burstfuse.report.small import png
from burstfuse.report.survey import movement_tint, survey

_OVERVIEW_PX = 1500  # About the longer side of the picture that is shown first.
_KEPT_BURSTS = 3  # Going back to so many shows them at once. Only one keeps its frames.


class Picture(NamedTuple):
    """An encoded picture, and where it lies within the whole.

    Attributes:
        is_provisional: Its blown highlights were rebuilt for another white balance.
    """

    data: bytes
    view: View
    size: tuple[int, int]
    is_provisional: bool = False


class _Merge(NamedTuple):
    image: FusedImage
    wb: Sequence[float] | None


class Darkroom:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._bursts: Recent[Burst] = Recent(1)
        self._alone: Recent[ReferenceAlone] = Recent(1)
        self._analyses: Recent[Analysis] = Recent(_KEPT_BURSTS)
        self._overviews: Recent[_Merge] = Recent(_KEPT_BURSTS)
        self._others: Recent[_Merge] = Recent(3)  # A region, and the reference alone as an overview and as that region.
        self._movement: Recent[bytes] = Recent(1)

    def overview(self, stack: Stack) -> FusedImage:
        return self._developed(stack, False, None, 0, may_be_provisional=True)[0]

    def picture(
        self, stack: Stack, *, before: bool, view: View | None, reduction: float, may_be_provisional: bool
    ) -> Picture:
        """Return a JPEG of the merge, or of its reference `before` it.

        Args:
            view: None for the overview.
            reduction: Of a view. Below 2 it is restored, and only below 1 is it merged at the burst's scale.
        """
        whole, has_provisional_tones = self._developed(stack, False, None, 0, may_be_provisional)
        region = view and whole.region_of(view)
        if reduction >= 1 and stack.options.scale > 1:
            stack = stack.adjusted({"scale": None, "best": True})
        reduction = max(min(int(reduction), region.height, region.width), 1) if region else 0
        image, is_provisional = self._developed(stack, before, region, reduction, may_be_provisional)
        tones = whole.tone_map(finish_of(stack.settings))
        image.save(file := io.BytesIO(), format="jpg", tone_map=without_grain(tones) if before else tones)
        return Picture(file.getvalue(), image.view, whole.picture_size, is_provisional or has_provisional_tones)

    def movement(self, stack: Stack) -> Picture:
        """Return a PNG to lay over the overview."""
        whole = self.overview(stack)
        data = self._movement.get(_alignment(stack), lambda: png(movement_tint(survey(self._burst(stack), whole)[1])))
        return Picture(data, whole.view, whole.picture_size)

    def _developed(
        self, stack: Stack, before: bool, region: Box | None, reduction: int, may_be_provisional: bool
    ) -> tuple[FusedImage, bool]:
        """Return a region or the overview, and whether it is provisional."""
        is_restored = region is not None and reduction < 2
        # Only a restored merge depends on every option.
        options = None if before else stack.options if is_restored else stack.options.deghost
        key, wb = (_alignment(stack), before, region, reduction, options), stack.settings.get(WB)
        cache = self._others if before or region else self._overviews

        def merge() -> _Merge:
            burst, analysis = self._balanced(stack), self._analysis(stack)
            sides = burst.frames[0].shape
            preview = None if is_restored else reduction or min(max(round(max(sides) / _OVERVIEW_PX), 2), *sides)
            if before:
                alone = self._alone.get((_alignment(stack), wb), lambda: ReferenceAlone(burst, analysis))
                return _Merge(alone.developed(region, preview), wb)
            return _Merge(fuse(burst, stack.options, analysis=analysis, region=region, preview=preview), wb)

        image, merged_wb = cache.get(key, merge)
        if merged_wb == wb:
            return image, False
        is_blown = all(image.analysis.frames[index].clipped for index in image.analysis.used)
        if is_blown and not may_be_provisional:
            cache.forget(key)
            return cache.get(key, merge).image, False
        return replace(image, camera=self._balanced(stack).frames[self._analysis(stack).reference].camera), is_blown

    def _analysis(self, stack: Stack) -> Analysis:
        return self._analyses.get(_alignment(stack), lambda: analyse(self._burst(stack), **_aligning(stack)))

    def _balanced(self, stack: Stack) -> Burst:
        return with_settings(self._burst(stack), None, stack.settings.get(WB))

    def _burst(self, stack: Stack) -> Burst:
        return self._bursts.get(_files(stack), lambda: read_burst(stack.paths))


def _aligning(stack: Stack) -> dict[str, Any]:
    options = stack.options
    return {name: getattr(options, name) for name in list(signature(analyse).parameters)[1:]}


def _alignment(stack: Stack) -> Hashable:
    return _files(stack), *_aligning(stack).values()


def _files(stack: Stack) -> Hashable:
    return tuple(map(_stamp, stack.paths))


def _stamp(path: Path) -> Hashable:
    """Tell a file from an earlier one of its name, as after it has been copied from the card again."""
    with suppress(OSError):
        return path, (status := path.stat()).st_size, status.st_mtime_ns
    return path
