"""Safetensors files with a JSON header: the form of models and checkpoints. Nothing is ever unpickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from neuro_agents.common.files import PathLike, open_to_read, replacing
from neuro_envs.errors import UsageError, check_size

FORMAT = 2  # of models, checkpoints and a run's JSON. Their readers take every earlier format too.
KEY = "neuro_envs"
MAX_BYTES = 2**32


def write(path: PathLike, tensors: Mapping[str, np.ndarray], header: Mapping[str, Any], overwrite: bool = True) -> None:
    contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    data = safetensors.numpy.save(contiguous, {KEY: json.dumps({"format": FORMAT, **header})})
    with replacing(path, overwrite=overwrite) as temporary:
        temporary.write_bytes(data)


def read(
    path: Path, kind: str, max_bytes: int = MAX_BYTES, with_tensors: bool = True
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The tensors, and the header with its `format`. `kind` names what the file should be, for errors.

    The tensors are copies, so the file is neither open nor mapped afterwards, and Windows lets a writer replace it.
    """
    check_size(path, max_bytes, kind)
    try:
        # Opening it here first waits for a writer, where safetensors would call a refused file missing.
        with open_to_read(path), safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get(KEY, "null"))
            if not isinstance(header, dict):
                raise ValueError("it has no neuro-envs metadata")
            tensors = {name: file.get_tensor(name) for name in (file.keys() if with_tensors else ())}
    except (safetensors.SafetensorError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is damaged, or is not {kind}: {error}") from None
    check_format(path, header.get("format"))
    return tensors, header


def check_format(path: Path, version: Any) -> None:
    if version not in range(1, FORMAT + 1):
        raise UsageError(f"{path} has format {version!r}, and this version of neuro-envs reads formats 1 to {FORMAT}")
