"""Machine code on disk. An entry that is stale, damaged or cannot be written costs a compilation, and nothing else."""

import hashlib
import inspect
import pickle
import re
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

_OUR_ROOT = Path(__file__).parents[2]
# Parsing the sources in full would add a tenth of a second to every run.
_IMPORT = re.compile(rb"\n *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))")


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, keyed on all that a kernel can take helpers and constants from. It also loads sooner."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        source = Path(inspect.getfile(function))
        root = source.parents[function.__module__.count(".")]
        stamp = _fingerprint(source, root), llvmlite.__version__, np.__version__, numba.config.BOUNDSCHECK
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, and SciPy, which cached code has no need of.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            self._save_overload(signature, compiled)

    def signatures(self) -> list[Any]:
        """Return those that are cached for this processor."""
        codegen = cpu_target.target_context.codegen()
        return [key[0] for key in self._cache_file._load_index() if key == self._index_key(key[0], codegen)]


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Entries that say what they hold: Numba reuses file names, so after a failed write its index names old code."""

    def save(self, key: Any, code: Any) -> None:
        data = self._dump(code)
        super().save(key, (self._source_stamp, key, zlib.crc32(data), data))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling raises anything at all on damaged data.
            stamp, stored_key, checksum, data = super().load(key)
            if (stamp, stored_key, checksum) == (self._source_stamp, key, zlib.crc32(data)):
                return pickle.loads(data)
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return super()._load_index()
        return {}


@cache
def _fingerprint(source: Path, root: Path) -> bytes:
    """Digest a module, and whatever it imports from its own package or ours, directly or not."""
    seen, waiting = set(), {source}
    while waiting:
        seen.add(file := waiting.pop())
        waiting |= _scan(file, root)[1] - seen
    return hashlib.sha256(b"".join(sorted(_scan(file, root)[0] for file in seen))).digest()


@cache
def _scan(file: Path, root: Path) -> tuple[bytes, set[Path]]:
    """Return the digest of a source file, and the files that it imports."""
    text, imported = file.read_bytes(), set()
    for package, names, module in _IMPORT.findall(b"\n" + text):
        name = (package or module).decode()
        if found := _locate(name, root):
            imported.add(found)
            if found.name == "__init__.py":  # The names may be modules themselves.
                imported |= {
                    it for word in re.findall(rb"\w+", names) if (it := _locate(f"{name}.{word.decode()}", root))
                }
    return hashlib.sha256(text).digest(), imported


@cache
def _locate(module: str, root: Path) -> Path | None:
    parts = module.split(".")
    if parts[0] == __name__.partition(".")[0]:
        root = _OUR_ROOT
    elif root == _OUR_ROOT:  # Other libraries may be installed beside us.
        return None
    place = root.joinpath(*parts)
    return next((it for it in (place.with_suffix(".py"), place / "__init__.py") if it.is_file()), None)
