"""The CUDA back end: torch holds the arrays, numba-cuda-mlir compiles, and the driver launches.

Kernels take bare pointers and go straight to the driver. That costs a few microseconds a launch, where the
compiler's own launcher takes over a hundred, and it works inside a caller's CUDA graph.
"""

import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from neuro_envs.backends.base import Backend, Kernel, Primitives
from neuro_envs.backends.compiler import RULES, Array, State, fingerprint, int64, may_hold_rules, names_in, rule
from neuro_envs.backends.disk_cache import cached_binary
from neuro_envs.errors import import_extra

mlir: Any = import_extra("numba_cuda_mlir", "cuda")
cuda: Any = import_extra("numba_cuda_mlir.cuda", "cuda")
compiler: Any = import_extra("numba_cuda_mlir.compiler", "cuda")
extending: Any = import_extra("numba_cuda_mlir.extending", "cuda")
tools: Any = import_extra("numba_cuda_mlir.tools", "cuda")
driver: Any = import_extra("cuda.bindings.driver", "cuda")
nvjitlink: Any = import_extra("cuda.bindings.nvjitlink", "cuda")

BLOCK = 32  # threads: one warp, so that a long episode holds up as few others as possible
SHARED_ROW_BYTES = 640  # the longest row of output that goes through shared memory
TORCH_TYPES: dict[Any, torch.dtype] = {
    np.bool_: torch.bool,
    np.int8: torch.int8,
    np.uint8: torch.uint8,
    np.int16: torch.int16,
    np.int32: torch.int32,
    np.int64: torch.int64,
    np.float32: torch.float32,
    np.float64: torch.float64,
}


@rule
def _row(matrix: Array, index: int, width: int) -> Array:
    return cuda.carray(matrix, (index + 1, width))[index]


def _row_writer(write: Callable[[State, Array], None], width: int, dtype: type) -> Callable[..., None]:
    """Coalesce the stores: a warp writes its rows to shared memory, then copies them out together."""
    if not 0 < width * np.dtype(dtype).itemsize <= SHARED_ROW_BYTES:
        return rule(lambda s, matrix, i, count: write(s, _row(matrix, i, width)))
    size = BLOCK * width

    @rule
    def fill(s: State, matrix: Array, i: int, count: int) -> None:
        rows = cuda.shared.array(size, dtype)
        lane = int64(cuda.threadIdx.x)
        first = i - lane
        lanes = min(count - first, BLOCK)
        write(s, rows[lane * width : (lane + 1) * width])
        cuda.syncwarp((1 << lanes) - 1)
        for k in range(width):
            matrix[first * width + k * lanes + lane] = rows[k * lanes + lane]

    return fill


def _state_view(dtype: np.dtype) -> Callable[[Array], State]:
    return rule(lambda words: words.view(dtype)[0])


@rule
def _load(array: Array, start: int, lanes: int) -> Any:
    return array[np.uint64(start)]


@rule
def _store(array: Array, start: int, value: Any) -> None:
    array[np.uint64(start)] = value


# The compiler knows `cuda.local.array` only when it is spelled out. This lets a variable stand for it.
_template = import_extra("numba_cuda_mlir.typing.cuda", "cuda").LocalArrayTemplate
extending.typing_registry.register_global(cuda.local.array, mlir.types.Function(_template))

PRIMITIVES = Primitives(
    scratch=cuda.local.array,
    row=_row,
    row_writer=_row_writer,
    state_view=_state_view,
    lanes=(1,),  # a GPU's lanes are its threads
    load=_load,
    store=_store,
    total=rule(lambda value: value),
    max_local_weights=200,
    speculates=False,
    copy_state_locally=True,
)


@cache
def _device_function(function: FunctionType) -> Any:
    """A copy of a rule as a CUDA device function, in which every rule that it calls is a device function too.

    The compiler's `register_jitable` would do, but it compiles a function anew at each call of it, which
    takes hours for rules nested as deeply as ours.
    """
    names = names_in(function.__code__)

    def translated(value: Any) -> Any:
        if may_hold_rules(value):
            module = ModuleType(value.__name__)
            vars(module).update({name: translated(item) for name, item in vars(value).items() if name in names})
            return module
        return _device_function(value) if isinstance(value, FunctionType) and value in RULES else value

    scope = {name: translated(item) if name in names else item for name, item in function.__globals__.items()}
    cells = tuple(CellType(translated(cell.cell_contents)) for cell in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    copy.__qualname__ = f"{function.__name__.strip('<>')}_{id(function)}"  # closures share their names
    # Shared memory can be declared only in the kernel itself, or in what is inlined into it.
    inlined = {"inline": "always"} if "shared" in names or function.__name__ == "body" else {}
    return cuda.jit(device=True, **inlined)(copy)


def compile_kernel(body: Callable[[int, Any], None], args: tuple[Any, ...]) -> bytes:
    """Machine code that runs `body` on the current GPU, for arguments typed like `args`. It is cached on disk."""
    signature = mlir.types.void(mlir.types.int64, _type_of(args))

    def build() -> bytes:
        return compiler.compile_cubin(_entry_point(body), signature)

    digest = fingerprint((body, str(signature), tools.get_gpu_compute_capability(tuple), _compiler_versions()))
    build.__qualname__ = f"kernel_{digest}"  # the name is the key in the disk cache
    return cached_binary(build)


def _compiler_versions() -> tuple[Any, ...]:
    """Of all that a rule passes through: this file, numba-cuda-mlir, the CUDA toolkit and its linker."""
    return Path(__file__).read_bytes(), mlir.__version__, tools.get_cuda_runtime_version(), nvjitlink.version()


def _entry_point(body: Callable[[int, Any], None]) -> Callable[[int, Any], None]:
    run = _device_function(body)

    def kernel(count: int, args: Any) -> None:
        i = int64(cuda.blockIdx.x) * BLOCK + cuda.threadIdx.x
        if i < count:
            run(i, args)

    return kernel


def _type_of(arg: Any) -> Any:
    if isinstance(arg, tuple):
        return mlir.types.BaseTuple.from_types([_type_of(item) for item in arg])
    if isinstance(arg, int):
        return mlir.types.int64
    name = "int8" if arg.dtype == torch.bool else str(arg.dtype).removeprefix("torch.")
    return mlir.types.CPointer(getattr(mlir.types, name))


def _launch_arguments(args: tuple[Any, ...]) -> Iterator[int]:
    """A kernel's arguments as the driver takes them: flat, with each tensor as its address."""
    for arg in args:
        if type(arg) is tuple:
            yield from _launch_arguments(arg)
        else:
            yield arg if type(arg) is int else arg.data_ptr()


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the CUDA driver reports {result[0].name}")
    return result[-1]


class CudaKernel:
    """Runs a rule with one GPU thread for each item, on torch's current stream."""

    def __init__(self, body: Callable[[int, Any], None], index: int) -> None:
        self._body = body
        self._index = index
        self._function: Any = None
        self._launch_lock = threading.Lock()

    def _load(self, args: tuple[Any, ...]) -> None:
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(self._index))))
        self._values = np.zeros(1 + len(list(_launch_arguments(args))), np.int64)
        self._pointers = self._values.ctypes.data + self._values.itemsize * np.arange(len(self._values))
        self._parameters = self._pointers.ctypes.data
        with torch.cuda.device(self._index):
            torch.cuda.synchronize()  # makes the context current in this thread
            module = _checked(driver.cuModuleLoadData(compile_kernel(self._body, args)))
            (self._function,) = _checked(driver.cuModuleEnumerateFunctions(1, module))
            _checked(driver.cuFuncLoad(self._function))

    def __call__(self, count: int, *args: Any) -> None:
        if count == 0:
            return
        with self._launch_lock:
            if self._function is None:
                self._load(args)
            self._values[:] = (count, *_launch_arguments(args))
            stream = torch._C._cuda_getCurrentRawStream(self._index)
            grid = (count + BLOCK - 1) // BLOCK
            driver.cuCtxPushCurrent(self._context)
            result = driver.cuLaunchKernel(self._function, grid, 1, 1, BLOCK, 1, 1, 0, stream, self._parameters, 0)
            driver.cuCtxPopCurrent()
        _checked(result)


class CudaBackend(Backend):
    on_host = False
    primitives = PRIMITIVES
    reward_type: type = np.float32

    def __init__(self, index: int) -> None:
        self.device = f"cuda:{index}"
        self._device = torch.device(self.device)

    def kernel(self, body: Callable[[int, Any], None]) -> Kernel:
        return CudaKernel(body, self._device.index)

    def empty(self, shape: int | tuple[int, ...], dtype: type) -> Array:
        return torch.empty(shape, dtype=TORCH_TYPES[dtype], device=self._device)

    def zeros(self, shape: int | tuple[int, ...], dtype: type) -> Array:
        return self.empty(shape, dtype).zero_()

    def array(self, values: Any, dtype: type | None = None) -> Array:
        if not isinstance(values, torch.Tensor):
            values = torch.from_numpy(np.array(values, dtype))
        return values.to(self._device, TORCH_TYPES.get(dtype)).contiguous()

    def allocator(self, shape: tuple[int, ...], dtype: type) -> Callable[[], Array]:
        return partial(torch.empty, shape, dtype=TORCH_TYPES[dtype], device=self._device)

    def take_columns(self, matrix: Array, indices: Array) -> Array:
        return matrix.index_select(1, indices)

    def is_integer(self, array: Array) -> bool:
        return not (array.is_floating_point() or array.is_complex())
