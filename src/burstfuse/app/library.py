"""A folder's bursts, as the user has arranged and adjusted them."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import RLock
from typing import NamedTuple

from burstfuse import InputError, Options
from burstfuse.app.settings import OF_A_BURST, WB, Settings, changed, options_of
from burstfuse.card.grouping import Group
from burstfuse.card.naming import frame_count
from burstfuse.card.shots import Shot
from burstfuse.core.burst import check_count
from burstfuse.formats.read.paths import RAW_SUFFIXES
from burstfuse.runtime.naming import named

Slot = tuple[Shot, int]  # A file, and one of the frames in it.


class Grouping(NamedTuple):
    """How a folder is divided: as `batch` does it, with or without `frames`, or else into one burst as by `merge`."""

    frames: int | None = None
    as_one: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Stack:
    """One burst's files and settings."""

    shots: tuple[Shot, ...]
    left_out: frozenset[Shot] = frozenset()
    reference: Slot | None = None
    settings: Settings = field(default_factory=dict)

    @property
    def used(self) -> Group:
        return [shot for shot in self.shots if shot not in self.left_out]

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(shot.path for shot in self.used)

    @property
    def slots(self) -> list[Slot]:
        """The frames to merge, in the order that the reader gives them."""
        return [(shot, index) for shot in self.used for index in range(shot.frames)]

    @property
    def options(self) -> Options:
        return options_of(self.settings, self.slots.index(self.reference) if self.reference else None)

    @property
    def is_raw(self) -> bool:
        return self.shots[0].path.suffix.lower() in RAW_SUFFIXES

    def adjusted(self, changes: Settings) -> Stack:
        settings = changed(self.settings, changes, OF_A_BURST)
        if not self.is_raw and {"best", "scale"} & set(settings):
            raise InputError(f"{named('best')} and {named('scale')} need RAW frames, and these are developed pictures.")
        return replace(self, settings=settings)

    def adjusted_like(self, other: Stack) -> Stack:
        """Take those of another burst's settings that suit this one."""
        unsuited = {WB} if other.shots[0].camera != self.shots[0].camera else set()
        unsuited |= set() if self.is_raw else {"best", "scale"}
        return self.adjusted({name: other.settings.get(name) for name in OF_A_BURST if name not in unsuited})

    def with_reference(self, slot: Slot | None) -> Stack:
        if slot and slot not in self.slots:
            raise InputError(f"That frame of {slot[0].path} is not in the merge; put it back first.")
        return replace(self, reference=slot)

    def leaving_out(self, shot: Shot, is_out: bool) -> Stack:
        left_out = self.left_out | {shot} if is_out else self.left_out - {shot}
        if left_out >= set(self.shots):
            raise InputError(f"{shot.path} is the burst's last frame; put another back first.")
        return replace(self, left_out=left_out).of(self.shots)

    def of(self, shots: Sequence[Shot]) -> Stack:
        """Return a burst of other files, with as much of this one's choices as still applies."""
        left_out = frozenset() if self.left_out >= set(shots) else self.left_out & set(shots)
        is_kept = self.reference and self.reference[0] in set(shots) - left_out
        return replace(self, shots=tuple(shots), left_out=left_out, reference=self.reference if is_kept else None)


class Library:
    """A burst goes by the number of its first file.

    Attributes:
        token: Tells this library from all others, in the page's requests and in the browser's cache.
        revision: Rises with every change that the grid shows.
        is_settled: The scenes have been compared, so the grouping changes only as the user asks.
    """

    def __init__(self, folder: Path, shots: Sequence[Shot], grouping: Grouping) -> None:
        self.folder, self.shots, self.grouping = folder, shots, grouping
        self.token, self.revision, self.is_settled = secrets.token_hex(6), 0, False
        self.numbers = {shot: number for number, shot in enumerate(shots)}
        self.stacks: dict[int, Stack] = {}  # Its keys never change in place, so it is read without the lock.
        self._as_found: list[Group] = []
        self._lock = RLock()

    @property
    def is_as_found(self) -> bool:
        """Whether the bursts are those that `batch` finds."""
        return not self.grouping.as_one and [it.used for it in self.stacks.values()] == self._as_found

    def stack(self, number: int) -> Stack:
        if (stack := self.stacks.get(number)) is None:
            raise InputError("That burst has been joined to another; choose it again among the bursts.")
        return stack

    def shot(self, number: int) -> Shot:
        if not 0 <= number < len(self.shots):
            raise InputError(f"{self.folder} has no file number {number}; open it again.")
        return self.shots[number]

    def group(self, groups: Sequence[Group], *, like: Library, is_settled: bool) -> None:
        """Take a new grouping. Each burst gets the settings that its first file has in `like`."""
        with self._lock:
            before = {shot: stack for stack in like.stacks.values() for shot in stack.shots}
            self._as_found, self.is_settled = [list(it) for it in groups], is_settled
            self._keep(before.get(it[0], Stack(shots=())).of(it) for it in groups)

    def edit(self, number: int, change: Callable[[Stack], Stack]) -> None:
        with self._lock:
            before = self.stack(number)
            self.stacks[number] = after = change(before)
            self.revision += (before.left_out, not before.settings) != (after.left_out, not after.settings)

    def adjust_all_like(self, number: int) -> None:
        with self._lock:
            model = self.stack(number)
            self._keep(stack.adjusted_like(model) for stack in self.stacks.values())

    def split(self, number: int, shot: Shot) -> None:
        """Start a new burst at one of a burst's files."""
        with self._lock:
            self.check_settled()
            stack = self.stack(number)
            if shot not in stack.shots[1:]:
                raise InputError(f"{shot.path} is not a later frame of this burst; choose one that is.")
            at = stack.shots.index(shot)
            self._replace({number: [stack.of(stack.shots[:at]), stack.of(stack.shots[at:])]})

    def join(self, numbers: Iterable[int]) -> int:
        """Make one burst of several, with the first one's settings, and return its number."""
        with self._lock:
            self.check_settled()
            chosen = {number: self.stack(number) for number in numbers}
            stacks = [stack for number, stack in self.stacks.items() if number in chosen]
            if len(stacks) < 2:
                raise InputError("It takes two bursts to join; select another with Ctrl or Shift.")
            shots = [shot for stack in stacks for shot in stack.shots]
            check_count(frame_count(shots))
            if other := next((it for it in shots if it.camera and shots[0].camera not in ((), it.camera)), None):
                raise InputError(f"{other.path} is from another camera than {shots[0].path}; join bursts of one.")
            joined = replace(stacks[0], left_out=frozenset().union(*(it.left_out for it in stacks))).of(shots)
            self._replace({number: [] for number in chosen} | {self.numbers[shots[0]]: [joined]})
            return self.numbers[shots[0]]

    def check_settled(self) -> None:
        if not self.is_settled:
            raise InputError("The bursts are still being told apart; try again in a moment.")

    def _replace(self, parts: dict[int, list[Stack]]) -> None:
        self._keep(part for number, stack in self.stacks.items() for part in parts.get(number, [stack]))

    def _keep(self, stacks: Iterable[Stack]) -> None:
        self.stacks = {self.numbers[stack.shots[0]]: stack for stack in stacks}
        self.revision += 1
