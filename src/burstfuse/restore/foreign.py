"""ONNX files from other programs that take the challenge's input."""

from pathlib import Path

import numpy as np

from burstfuse.errors import InputError
from burstfuse.restore.network import READS_KEY, Network
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.parallel import core_count

_FRAMES = 9
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


def foreign_network(path: Path, name: str) -> Network | None:
    """Return a network that maps (1, 9, H, W) to (1, 3, H, W), or None if the file is unreadable or one of ours."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, core_count()
    try:  # By its path, so that weights in a file beside it are found.
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception:  # Its errors share no base class.
        return None
    if READS_KEY in session.get_modelmeta().custom_metadata_map:
        return None
    ports = session.get_inputs()
    if len(ports) != 1 or ports[0].type not in _TYPES or not _accepts(ports[0].shape, (1, _FRAMES, None, None)):
        found = " and ".join(f"{port.type} of {port.shape}" for port in ports) or "nothing"
        raise InputError(
            f"{name} reads {found}; a file that burstfuse did not export must read floats of (1, 9, H, W)."
        )
    port = ports[0]

    def run(mosaics: Floats) -> Floats:
        size = "x".join(map(str, mosaics.shape[1:]))
        try:
            answer = np.asarray(session.run(None, {port.name: mosaics[None].astype(_TYPES[port.type])})[0])
        except Exception as error:
            raise InputError(
                f"{name} reads {port.shape} and fails on frames of {size}; "
                "export it for those, or for any even size to run an ensemble."
            ) from error
        if answer.shape != (1, 3, *mosaics.shape[1:]) or answer.dtype.kind != "f":
            raise InputError(
                f"{name} gives {answer.dtype} of {answer.shape} for frames of {size}; "
                "it must give floats of (1, 3, H, W)."
            )
        return answer[0].astype(np.float32)

    return Network(name=name, reads="mosaics", run=run)


def _accepts(declared: list[int | str | None], shape: tuple[int | None, ...]) -> bool:
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(side in (None, it) or not isinstance(it, int) for it, side in pairs)
