"""Writing and reading files without losing anything."""

import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neuro_envs.errors import UsageError, check_size

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike, *, overwrite: bool = True) -> Iterator[Path]:
    """A temporary path to write to. It becomes `path` in one step, and only if the block succeeds."""
    path = Path(path)
    if not overwrite:
        refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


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
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
