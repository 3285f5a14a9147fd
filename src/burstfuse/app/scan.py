"""Find a folder's bursts in the background, and show them as soon as their headers are read."""

from contextlib import suppress
from pathlib import Path

from burstfuse import InputError
from burstfuse.app.library import Library
from burstfuse.app.task import Task
from burstfuse.card.grouping import group_shots
from burstfuse.card.naming import worth_merging
from burstfuse.card.shots import Shot, find_shots, read_shot
from burstfuse.core.burst import check_count
from burstfuse.formats.inputs import frame_paths


class Scan(Task):
    """
    Args:
        frames: Count off bursts of so many files, as `batch` does.
        as_one: Take the folder for one burst, as `merge` does.
        known: Earlier libraries. One that has the same files is used again, with the user's work on it.

    Attributes:
        loose: Where no burst was found, the number of files that `as_one` would take.
    """

    def __init__(self, folder: Path, frames: int | None, as_one: bool, known: list[Library]) -> None:
        super().__init__(lambda: self._find(frames, as_one, known))
        self.folder, self.loose = folder, 0
        self.library: Library | None = None

    def _find(self, frames: int | None, as_one: bool, known: list[Library]) -> None:
        shots = self._loose_shots() if as_one else find_shots(self.folder)
        library = next((it for it in known if (it.folder, it.shots) == (self.folder, shots)), None)
        if library and library.is_settled and library.stacks and library.frames == frames:
            self.library = library
            return
        library = library or Library(self.folder, shots, frames)
        library.frames = frames
        if as_one:
            library.group([shots], is_settled=True, as_batch=False)
        else:
            library.group(worth_merging(group_shots(shots, frames, by_scene=False)), is_settled=False)
            self.library = library
            library.group(worth_merging(group_shots(shots, frames)), is_settled=True)
        if not library.stacks:
            with suppress(InputError):
                self.loose = len(frame_paths(self.folder))
        self.library = library

    def _loose_shots(self) -> list[Shot]:
        check_count(len(paths := frame_paths(self.folder)))
        return [read_shot(path) or Shot(path=path) for path in paths]
