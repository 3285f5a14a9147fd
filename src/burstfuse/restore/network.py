"""Trained networks in ONNX form, run by ONNX Runtime."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from burstfuse.arrays import Floats
from burstfuse.errors import InputError
from burstfuse.parallel import core_count

# Unless this is set before it loads, ONNX Runtime stores a device number and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Reads = Literal["merge", "mosaics"]

SHIPPED = Path(__file__).with_name("default.onnx")
# Weights trained on one version of `burstfuse.restore.features` are useless with another.
FEATURES_VERSION = 1
READS_KEY, FEATURES_KEY = "burstfuse.reads", "burstfuse.features_version"


@dataclass(frozen=True, slots=True, kw_only=True)
class Network:
    """A network that is ready to run.

    Attributes:
        reads: ``"merge"`` for one that corrects a merged tile, ``"mosaics"`` for one of the challenge's.
        run: Maps one (C, H, W) input to its output.
    """

    name: str
    reads: Reads
    run: Callable[[Floats], Floats]


@cache
def shipped_network() -> Network:
    return load_onnx(SHIPPED, "default")


def load_onnx(source: Path | bytes, name: str, *, reads: Reads = "merge") -> Network:
    """Load a file that `burstfuse export` wrote. `reads` is only a first guess at its kind."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # The tiles of a merge already have a thread each.
    options.intra_op_num_threads = 1 if reads == "merge" else core_count()
    try:
        data = source if isinstance(source, bytes) else source.read_bytes()
        session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no base class.
        raise InputError(f"{name} is missing, damaged or not an ONNX file; export it again.") from error
    facts = session.get_modelmeta().custom_metadata_map
    if facts.get(READS_KEY) not in ("merge", "mosaics"):
        raise InputError(f"{name} was not written by burstfuse export; export it from its checkpoint.")
    if facts[READS_KEY] != reads:
        return load_onnx(data, name, reads=facts[READS_KEY])
    if reads == "merge" and facts.get(FEATURES_KEY) != str(FEATURES_VERSION):
        raise InputError(f"{name} is from a later release; upgrade burstfuse.")
    port = session.get_inputs()[0]

    def run(planes: Floats) -> Floats:
        if reads == "mosaics" and list(planes.shape) != port.shape[1:]:
            size = "x".join(map(str, planes.shape[1:]))
            raise InputError(f"{name} was exported for frames of another size; export it with --size {size}.")
        return session.run(None, {port.name: planes[None]})[0][0]

    return Network(name=name, reads=reads, run=run)
