"""The command line that repeats a run."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neuro_agents.models.storage import is_storable, plain
from neuro_agents.runs.folder import RunFolder

BARE_WORD = re.compile(r"(?!(none|null|true|false|nan|infinity)$)[a-z/.][^,]*", re.IGNORECASE)  # read back as text


def command_line(
    env: str, job: Any, env_kwargs: Mapping[str, Any], settings: Mapping[str, Any], folder: Path | None
) -> str | None:
    """From what the caller gave. None if that has a function, a module, or an agent that no file holds."""
    module, colon, _ = env.rpartition(":")
    words = ["neuro-envs", "train", module + colon + job.task.name, "--algo", job.algo, "--seed", str(job.seed)]
    words += ["--device", job.device.partition(":")[0]]
    models = {name: value for name, value in {"start": job.start, **env_kwargs}.items() if callable(value)}
    names = {role: _model_name(role, model, folder) for role, model in models.items()}
    if None in names.values():
        return None
    start = names.pop("start", None)
    words += assignments("--env-arg", plain(dict(env_kwargs)) | names) + assignments("--set", plain(dict(settings)))
    return shlex.join(words + (["--start", start] if start else []))


def assignments(flag: str, values: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in values.items():
        is_bare = isinstance(value, str) and BARE_WORD.fullmatch(value)
        words += [flag, f"{name}={value if is_bare else json.dumps(value, separators=(',', ':'))}"]
    return words


def _model_name(role: str, model: Any, folder: Path | None) -> str | None:
    """The name that it was loaded by, or else that of its copy in the run's folder."""
    if not is_storable(model) or role not in ("start", "opponent"):
        return None
    return model.source or (str(RunFolder(folder).given_model(role)) if folder else None)
