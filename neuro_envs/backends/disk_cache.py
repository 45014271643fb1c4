"""The cache of compiled code, for both devices: Numba's, with our own keys and a checksum on each file."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

CHECKSUM_BYTES = 16
BINARY = "binary"  # the one key in the index of a GPU kernel


def _checksum(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=CHECKSUM_BYTES).digest()


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return _checksum(content[:-CHECKSUM_BYTES]) == content[-CHECKSUM_BYTES:]


class _CheckedFiles(IndexDataCacheFile):
    """A damaged file counts as missing, so Numba compiles again and overwrites it.

    Catching pickle's errors would not do: garbled machine code unpickles, and then crashes or computes nonsense.
    """

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        content = io.BytesIO()
        yield content
        with super()._open_for_write(filepath) as file:
            file.write(content.getvalue() + _checksum(content.getvalue()))  # pickle ignores trailing bytes

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None


class FingerprintCache(FunctionCache):
    """Numba's disk cache, for functions whose name holds their fingerprint.

    Its usual key pickles the closure, which gives other bytes in every process.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, source_stamp)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that it can compile, and SciPy's BLAS. Cached code needs only its runtime."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk: the kernel works all the same
            super().save_overload(sig, data)


def cached_binary(build: Callable[[], bytes]) -> bytes:
    """The result of `build`, kept on disk under its name, which must hold the fingerprint of all that it depends on."""
    try:
        files = FingerprintCache(build)._cache_file
    except RuntimeError:  # no folder is writable: compile in every process
        return build()
    binary = files.load(BINARY)
    if binary is None:
        binary = build()
        with suppress(OSError):
            files.save(BINARY, binary)  # writes a temporary file and renames it, so no reader sees half of one
    return binary
