"""The code submission: a module and its .pth file, laid out as in the starting kit."""

import io
import json
import re
from pathlib import Path
from typing import Any

import torch

from burstfuse import __version__
from burstfuse.challenge.look import Look
from burstfuse.errors import InputError
from burstfuse.formats.write.target import make_folder, write_bytes
from burstfuse.lab import kit
from burstfuse.lab.kit_merge import LOOK
from burstfuse.lab.networks import OwnSpec
from burstfuse.lab.weights import Weights, read_weights
from burstfuse.options import DEFAULT_MODEL
from burstfuse.restore.network import BEST_MODEL
from burstfuse.runtime.naming import named

MODULE, WEIGHTS = Path("models/submission"), Path("model_zoo/submission.pth")
_HOME = Path(__file__).parents[1]
# With a network's own file, these are all that one which reads the mosaics needs of this package.
_COPIED = (
    "errors.py",
    "lab/kit.py",
    "lab/user_code.py",
    "lab/networks/base.py",
    "lab/networks/own.py",
    "lab/networks/blocks/*.py",
)
_ENTRY = '''"""A code submission, written by burstfuse {version}. In test_demo.py:

    from models.submission import Model as My_model
    model.load_state_dict(torch.load("./{weights}", weights_only=True))
"""

from pathlib import Path

from {home} import {base}


class Model({base}):
    def __init__(self):
        super().__init__(Path(__file__).parent)
'''


def submission_files(source: str, *, network: str | None, look: Look | None, best: bool) -> dict[Path, bytes]:
    """Return the contents of each file of a submission that gives what `predict` gives with these arguments."""
    passes = _passes(read_weights(source, network=network), source, best)
    merges = passes[0].spec.reads != "mosaics"
    if look and not merges:
        raise InputError(f"{source} has learned its own look; leave out {named('look')}.")
    home, base = ("burstfuse.lab.kit_merge", "MergingKitModel") if merges else (".lab.kit", "KitModel")
    entry = _ENTRY.format(version=__version__, weights=WEIGHTS.as_posix(), home=home, base=base)
    settings = {"version": kit.VERSION, "networks": list(map(_facts, passes))}
    code = {Path("__init__.py"): entry.encode(), Path(kit.SETTINGS): json.dumps(settings, indent=1).encode()}
    code |= {Path(LOOK): (look or Look()).to_json()} if merges else _copied_code(passes[0])
    if isinstance(spec := passes[0].spec, OwnSpec):
        code |= {kit.OWN_CODE / path: data for path, data in spec.source.own_files().items()}
    modules = torch.nn.ModuleList(it.spec.runner(it.build(source)) for it in passes)
    state = {name: value.contiguous() for name, value in modules.state_dict(prefix=f"{kit.PARALLEL}networks.").items()}
    torch.save(state, buffer := io.BytesIO())
    return {MODULE / path: data for path, data in code.items()} | {WEIGHTS: buffer.getvalue()}


def write_files(files: dict[Path, bytes], folder: Path, *, force: bool) -> None:
    make_folder(folder / MODULE, empty=not force)
    # The weights come first: if they are refused, nothing else has been written.
    for path in sorted(files, key=lambda path: path != WEIGHTS):
        make_folder((folder / path).parent)
        write_bytes(folder / path, files[path], force=force)


def _passes(chosen: Weights, source: str, best: bool) -> list[Weights]:
    reads = chosen.spec.reads
    if reads == "residuals":
        return [read_weights(DEFAULT_MODEL), chosen]
    if best and reads == "mosaics":
        raise InputError(f"{source} makes no merge for a second pass to refine; leave out {named('best', True)}.")
    return [chosen, read_weights(BEST_MODEL)] if best else [chosen]


def _facts(weights: Weights) -> dict[str, Any]:
    spec = weights.spec
    return {
        "builder": spec.builder,
        "options": spec.options,
        "crop": weights.crop,
        "reads": spec.reads,
        "tiling": spec.tiling,
        "multiple": spec.multiple if isinstance(spec, OwnSpec) else 1,
    }


def _copied_code(weights: Weights) -> dict[Path, bytes]:
    """Return our source files, with their imports of one another made relative."""
    spec, files = weights.spec, {}
    own_file = () if isinstance(spec, OwnSpec) else (f"lab/networks/{spec.builder.partition('.')[0]}.py",)
    for path in (path.relative_to(_HOME) for pattern in (*_COPIED, *own_file) for path in _HOME.glob(pattern)):
        text = (_HOME / path).read_text("utf-8")
        files[path] = re.sub(r"(?m)^from burstfuse\.", "from " + "." * len(path.parts), text).encode()
    return files
