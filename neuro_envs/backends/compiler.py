"""Rules, which are plain Python functions that compile for the CPU and for CUDA, and their CPU compiler."""

import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from neuro_envs.backends.disk_cache import FingerprintCache
from neuro_envs.errors import UsageError

State = Any
"""One game's record, with fields as attributes. Compiled code changes it in place."""

Array = Any
"""A NumPy array, a torch tensor on the GPU, or compiled code's view of either."""

# Casts for rules, whose results compiled code treats like any other int.
int32: Any = np.int32
int64: Any = np.int64

F = TypeVar("F", bound=Callable[..., Any])

RULES: set[Callable[..., Any]] = set()
"""Every rule so far. The CUDA back end compiles those that a kernel reaches."""

# Rules allocate nothing, so they can do without reference counts, which would dominate a step.
# Nothing calls them from C, so they need no wrapper for that, which would be one more copy to compile.
CPU_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}


class _RuleLibrary(JITCodeLibrary):
    """Holds a rule's LLVM code for the kernels that inline it, and makes no machine code of its own.

    Numba would optimise and emit each rule with all that it calls, at every level of nesting. Skipping that makes
    compiling three times faster.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class RuleCompiler(Compiler):
    """Numba's pipeline, compiling into a `_RuleLibrary`."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _RuleLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _NoAliasCompiler(Compiler):
    """Not a `RuleCompiler`: the rules that this one calls must be inlined into it first, or they miss the promise."""

    def compile_extra(self, function: Any) -> Any:
        self.state.flags.noalias = True
        return super().compile_extra(function)


def cpu_rule(function: F) -> F:
    """Make a function callable from compiled CPU code. It stays callable from Python."""
    return register_jitable(forceinline=True, pipeline_class=RuleCompiler, **CPU_OPTIONS)(function)


def no_alias_rule(function: F) -> F:
    """A CPU rule whose arguments share no memory, as with C's `restrict`.

    LLVM can then move its loads past its stores, and so join them into whole vectors.
    """
    return register_jitable(forceinline=True, pipeline_class=_NoAliasCompiler, **CPU_OPTIONS)(function)


def rule(function: F) -> F:
    """Make a function callable from compiled code on either device."""
    RULES.add(function)
    return cpu_rule(function)


@rule
def pick(condition: bool, then: int, otherwise: int) -> int:
    """`then if condition else otherwise` for integers, with no branch for the processor to mispredict."""
    return otherwise + ((then - otherwise) & -int64(condition))


def fingerprint(value: Any) -> str:
    """A digest of a function or a tuple, with every function and constant that it reaches.

    Numba's own cache looks at one file, and would miss a change in a rule that lives in another.
    """
    digest = hashlib.blake2b(digest_size=12)
    for part in _parts(value, {}):
        digest.update(part + b"\0")
    return digest.hexdigest()


def names_in(code: CodeType) -> list[str]:
    """The global and attribute names that `code` uses, with those of the functions nested in it."""
    inner = [name for item in code.co_consts if isinstance(item, CodeType) for name in names_in(item)]
    return [*code.co_names, *inner]


def may_hold_rules(value: Any) -> bool:
    """Whether it is a module, and not one of the libraries that the compilers know."""
    libraries = {"numpy", "numba", "numba_cuda_mlir", "llvmlite", *sys.stdlib_module_names}
    return isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in libraries


def _dependencies(function: FunctionType) -> tuple[Any, ...]:
    """A function's code and defaults, and the globals, module attributes and closure variables that it uses."""
    names = names_in(function.__code__)
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [vars(module) for module in used if may_hold_rules(module)]
    used += [module[name] for module in modules for name in names if name in module]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    # Numba imports each function's module when it loads cached code, so a renamed file must not find the old entry.
    return function.__module__, function.__code__, function.__defaults__, *used, *cells


def _parts(value: Any, seen: dict[FunctionType, int]) -> Iterator[bytes]:
    """The bytes that identify `value`. `seen` numbers the functions met so far, so that each is walked once."""
    # Unwrap a Numba dispatcher or intrinsic.
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    if isinstance(value, FunctionType):
        is_new = value not in seen
        yield b"%d" % seen.setdefault(value, len(seen))
        if is_new:
            yield from _parts(_dependencies(value), seen)
    elif isinstance(value, CodeType):
        yield from _parts((value.co_code, value.co_names, value.co_consts), seen)
    elif isinstance(value, tuple):
        yield b"(%d" % len(value)
        for item in value:
            yield from _parts(item, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__.encode()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    else:
        yield re.sub(r" at 0x\w+", "", repr(value)).encode()


def require_jit() -> None:
    """Kernels are built from LLVM intrinsics, which have no Python form to fall back on."""
    if numba.config.DISABLE_JIT:
        raise UsageError(
            "NUMBA_DISABLE_JIT is set, but these games run only as compiled code: unset it, or set it to 0"
        )


@contextmanager
def _slp_vectorisation() -> Iterator[None]:
    """Turn on LLVM's SLP vectoriser. The loops that write observations get unrolled, and only it vectorises those."""
    config: Any = numba.config
    with global_compiler_lock:
        before = config.SLP_VECTORIZE
        config.SLP_VECTORIZE = 1
        try:
            yield
        finally:
            config.SLP_VECTORIZE = before


class Compiled:
    """An entry point from Python into CPU code, compiled for the types of its first `call` and cached on disk.

    Later calls must pass the same types: they skip Numba's dispatch, which costs more than a game's step.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.call: Callable[..., Any] = self._compile_and_call

    def _compile_and_call(self, *args: Any) -> Any:
        require_jit()
        function = self._function
        signature = tuple(numba.typeof(arg) for arg in args)
        digest = fingerprint((function, signature, numba.config.BOUNDSCHECK, CPU_OPTIONS))
        function.__qualname__ = f"{function.__name__}_{digest}"  # the name is the key in the disk cache
        dispatcher: Any = numba.njit(nogil=True, **CPU_OPTIONS)(function)
        with suppress(RuntimeError):  # no folder is writable: compile in every process
            dispatcher._cache = FingerprintCache(function)
        with _slp_vectorisation():
            self.call = dispatcher.compile(signature)
        self._dispatcher = dispatcher  # owns the machine code
        return self.call(*args)
