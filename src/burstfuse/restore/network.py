"""Trained networks in ONNX form, run by ONNX Runtime."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from burstfuse.errors import InputError
from burstfuse.options import DEFAULT_MODEL
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.parallel import core_count

# Unless this is set before it loads, ONNX Runtime stores a device number and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Reads = Literal["merge", "residuals", "mosaics"]

BEST_MODEL = "best"
SHIPPED, SHIPPED_BEST = (Path(__file__).with_name(f"{name}.onnx") for name in (DEFAULT_MODEL, BEST_MODEL))
# Weights trained on one version of `burstfuse.restore.features` are useless with another.
FEATURES_VERSION = 1
# The same goes for the second pass and `burstfuse.refine.features`. Mosaics have no features.
FEATURES_VERSIONS: dict[Reads, int] = {"merge": FEATURES_VERSION, "residuals": 1, "mosaics": FEATURES_VERSION}
READS_KEY, FEATURES_KEY = "burstfuse.reads", "burstfuse.features_version"
_MOST_TILING = 512


class Tiling(NamedTuple):
    """How a network that reads the merge must be fed. The defaults serve version 1 files, which declare nothing.

    Attributes:
        margin_px: The sensor pixels that it needs around a tile, for tiles to agree with the whole.
        cell_multiple: Its input's rows and columns are multiples of this.
    """

    margin_px: int = 16
    cell_multiple: int = 8

    @property
    def metadata(self) -> dict[str, str]:
        """Its entries in an ONNX file."""
        return {f"burstfuse.{name}": str(value) for name, value in self._asdict().items()}


VERSION_1_TILING = Tiling()


@dataclass(frozen=True, slots=True, kw_only=True)
class Network:
    """A network that is ready to run.

    Attributes:
        reads: ``"merge"`` for one that corrects a merged tile, ``"residuals"`` for one of the second pass, and
            ``"mosaics"`` for one of the challenge's.
        run: Maps one (C, H, W) input to its output.
    """

    name: str
    reads: Reads
    run: Callable[[Floats], Floats]
    tiling: Tiling = VERSION_1_TILING

    def __repr__(self) -> str:
        return f"<Network {self.name}, which reads the {self.reads}>"


def load_onnx(source: Path | bytes, name: str, *, reads: Reads = "merge") -> Network:
    """Load a file that `burstfuse export` wrote. `reads` is only a first guess at its kind."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # The tiles of a merge already have a thread each.
    options.intra_op_num_threads = core_count() if reads == "mosaics" else 1
    try:
        data = source if isinstance(source, bytes) else source.read_bytes()
        session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no base class.
        raise InputError(f"{name} is missing, damaged or not an ONNX file; export it again.") from error
    facts = session.get_modelmeta().custom_metadata_map
    if facts.get(READS_KEY) not in FEATURES_VERSIONS:
        raise InputError(f"{name} was not written by burstfuse export; export it from its checkpoint.")
    if facts[READS_KEY] != reads:
        return load_onnx(data, name, reads=facts[READS_KEY])
    if reads != "mosaics" and facts.get(FEATURES_KEY) != str(FEATURES_VERSIONS[reads]):
        raise InputError(f"{name} is from a later release; upgrade burstfuse.")
    port = session.get_inputs()[0]

    def run(planes: Floats) -> Floats:
        if reads == "mosaics" and list(planes.shape) != port.shape[1:]:
            size = "x".join(map(str, planes.shape[1:]))
            raise InputError(
                f"{name} was exported for frames of another size; run burstfuse export with --size {size}."
            )
        return session.run(None, {port.name: planes[None]})[0][0]

    return Network(name=name, reads=reads, run=run, tiling=_declared_tiling(facts, name))


def _declared_tiling(facts: dict[str, str], name: str) -> Tiling:
    values = [facts.get(key, default) for key, default in VERSION_1_TILING.metadata.items()]
    if all(re.fullmatch("[0-9]{1,9}", value) for value in values):
        tiling = Tiling(*map(int, values))
        if tiling.cell_multiple and max(tiling) <= _MOST_TILING:
            return tiling
    raise InputError(f"{name} declares an impossible margin or size multiple; export it again.")
