"""Python code that the user has named as ``FILE.py:NAME`` or ``MODULE:NAME``. No stored file ever leads here."""

import sys
import sysconfig
import traceback
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from burstfuse.errors import BurstfuseError, InputError

_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib")), str(Path(__file__).parent), "<")


class Source(NamedTuple):
    """Where a class or function is defined, and what it is called there. A module is also sought in `folder`."""

    place: str
    name: str
    folder: Path | None = None

    @classmethod
    def parse(cls, text: str) -> Source | None:
        """Return the source that `text` spells, if it spells one.

        >>> Source.parse("C:/nets/mine.py:Net"), Source.parse("C:/runs/mine")
        (Source(place='C:/nets/mine.py', name='Net', folder=None), None)
        """
        place, _, name = text.rpartition(":")
        is_place = place.endswith(".py") or all(map(str.isidentifier, place.split(".")))
        return cls(place, name) if is_place and name.isidentifier() else None

    def __str__(self) -> str:
        return f"{self.place}:{self.name}"

    @property
    def file(self) -> Path | None:
        return Path(self.place).expanduser() if self.place.endswith(".py") else None

    @property
    def short(self) -> Source:
        """Without the folders, which mean nothing on another machine."""
        return Source(self.file.name, self.name) if self.file else self

    def within(self, folder: Path) -> Source:
        """Count a file's path from `folder`."""
        return Source(str((folder / self.file).resolve()), self.name) if self.file else self._replace(folder=folder)

    @property
    def _root(self) -> Path:
        return self.file.resolve().parent if self.file else self.folder or Path.cwd()

    def load(self) -> Any:
        """Run the code and return what it defines. As a script can, it may import its neighbours."""
        if self.file and not self.file.is_file():
            raise InputError(f"{self.place} is not a file; check the path.")
        if str(self._root) not in sys.path:
            sys.path.insert(0, str(self._root))
        with explained(f"{self.place} cannot be imported", "correct it"):
            module = _run_file(self.file.resolve()) if self.file else import_module(self.place)
        if not callable(found := getattr(module, self.name, None)):
            raise InputError(f"{self.place} defines no class or function called {self.name}; check the name.")
        return found

    def own_files(self) -> dict[Path, bytes]:
        """Return its code and the neighbours that have been imported, by their paths from its folder."""
        self.load()
        paths = [Path(self.file.resolve().name)] if self.file else []
        for name in [name for name in sys.modules if name.partition(".")[0] != "burstfuse"]:
            folder = Path(*name.split("."))
            loaded = vars(sys.modules[name]).get("__file__") if isinstance(sys.modules[name], ModuleType) else None
            paths += [
                path for path in (Path(f"{folder}.py"), folder / "__init__.py") if str(self._root / path) == loaded
            ]
        return {path: (self._root / path).read_bytes() for path in sorted(paths)}


def _run_file(path: Path) -> ModuleType:
    """Run each version of a file once, under a name that hides no other module."""
    code = path.read_bytes()
    name = f"_network_{zlib.crc32(bytes(path) + code):08x}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(code, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def explained(failure: str, remedy: str) -> Iterator[None]:
    """Turn whatever the user's code raises into one line, with its place in that code."""
    try:
        yield
    except BurstfuseError, MemoryError:
        raise
    except Exception as error:
        theirs = [it for it in traceback.extract_tb(error.__traceback__) if not it.filename.startswith(_LIBRARIES)]
        place = f" at line {theirs[-1].lineno} of {Path(theirs[-1].filename).name}" if theirs else ""
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{failure} ({type(error).__name__}{place}: {cause}); {remedy}.") from error
