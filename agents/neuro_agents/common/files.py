"""Writing and reading files without losing anything."""

import json
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from neuro_envs.errors import UsageError, check_size

PathLike = str | os.PathLike[str]
T = TypeVar("T")

# Windows refuses to replace a file that a program has open, and to open one that is being replaced.
WRITE_WAIT_SECONDS = 5.0
READ_WAIT_SECONDS = 0.5
RETRY_SECONDS = 0.01


class FileInUseError(PermissionError):
    """A file could not be replaced, and is as it was. A later try may succeed."""


@contextmanager
def replacing(path: PathLike, *, overwrite: bool = True) -> Iterator[Path]:
    """A temporary path to write to. It becomes `path` in one step, and only if the block succeeds.

    Raises `FileInUseError` if a reader still keeps it from being replaced after `WRITE_WAIT_SECONDS`.
    """
    path = Path(path)
    if not overwrite:
        refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield temporary
        _put_in_place(temporary, path)
    finally:
        with suppress(PermissionError):  # a virus scanner has it open, which must not hide the first error
            temporary.unlink(missing_ok=True)


def _put_in_place(temporary: Path, path: Path) -> None:
    if path.is_dir():  # Windows would report this as it does a reader
        raise IsADirectoryError(f"{path} is a folder, not a file")
    try:
        with _retry(lambda: temporary.open("rb+"), WRITE_WAIT_SECONDS) as written:
            os.fsync(written.fileno())
        _retry(lambda: temporary.replace(path), WRITE_WAIT_SECONDS)
    except PermissionError as error:
        raise FileInUseError(f"cannot replace {path}: another program has it open, or it is read-only") from error


def open_to_read(path: Path) -> BinaryIO:
    """Open a file that another process may be replacing. Close it soon: on Windows, that process waits for it."""
    return _retry(lambda: path.open("rb"), READ_WAIT_SECONDS)


def _retry(action: Callable[[], T], seconds: float) -> T:
    """Call `action` until the system permits it, or raise its `PermissionError` after `seconds`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(RETRY_SECONDS)
    return action()


def is_unfinished(path: Path) -> bool:
    """Whether it is one of `replacing`'s temporary files."""
    return re.fullmatch(r"\..+-[0-9a-f]{8}\.(json|jsonl|safetensors|png|gif|md)", path.name) is not None


def refuse_existing(path: PathLike) -> None:
    if Path(path).exists():
        raise UsageError(f"{path} exists already: choose another name, or ask to overwrite it")


def write_json(path: PathLike, value: Any, *, overwrite: bool = True) -> None:
    with replacing(path, overwrite=overwrite) as temporary:
        temporary.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def read_json(path: Path, limit: int, kind: str) -> Any:
    check_size(path, limit, kind)
    with open_to_read(path) as file:
        data = file.read()
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
