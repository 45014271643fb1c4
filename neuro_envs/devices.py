"""Choosing a device. Its `Backend` holds arrays and runs kernels there."""

from functools import cache
from typing import Any

from neuro_envs.backends.base import Backend, to_numpy
from neuro_envs.backends.compiler import Array, require_jit
from neuro_envs.errors import UsageError

__all__ = ["Array", "Backend", "backend_for", "to_numpy"]


def backend_for(device: Any) -> Backend:
    """The back end for "cpu", "cuda", "cuda:N", a `torch.device`, or "auto": CUDA where it is usable."""
    require_jit()
    return _backend_for(str(device))


@cache
def _backend_for(device: str) -> Backend:
    if device == "cpu":
        from neuro_envs.backends.cpu import CpuBackend

        return CpuBackend()
    if device == "auto":
        from importlib.util import find_spec

        if find_spec("numba_cuda_mlir") is None:
            return _backend_for("cpu")
        import torch

        return _backend_for("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = device.partition(":")
    if kind != "cuda" or not (device == "cuda" or index.isdecimal()):
        raise UsageError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    import torch

    if not torch.cuda.is_available():
        raise UsageError(f"device {device} was asked for, but PyTorch {torch.__version__} finds no GPU")
    if not index:
        return _backend_for(f"cuda:{torch.cuda.current_device()}")
    if int(index) >= torch.cuda.device_count():
        raise UsageError(f"there is no {device}: PyTorch finds {torch.cuda.device_count()} GPU(s)")
    from neuro_envs.backends.cuda import CudaBackend

    return CudaBackend(int(index))
