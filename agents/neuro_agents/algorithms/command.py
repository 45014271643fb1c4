"""The command line that repeats a run."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neuro_agents.models.storage import given_model_path, is_storable, plain

BARE_WORD = re.compile(r"(?!(none|null|true|false|nan|infinity)$)[a-z/.][^,]*", re.IGNORECASE)  # read back as text


def command_line(
    env: str, job: Any, env_kwargs: Mapping[str, Any], settings: Mapping[str, Any], folder: Path | None
) -> str | None:
    """From what the caller gave. None if that has a function, a module, or an agent that no file holds."""
    module, colon, _ = env.rpartition(":")
    words = ["neuro-envs", "train", module + colon + job.task.name, "--algo", job.algo, "--seed", str(job.seed)]
    words += ["--device", job.device.partition(":")[0]]
    names = {role: _model_name(role, model, folder) for role, model in job.objects().items()}
    if None in names.values():
        return None
    options = plain(dict(env_kwargs)) | {role: names[role] for role in names if role in env_kwargs}
    chosen = plain(dict(settings))
    if "opponents" in chosen:
        chosen["opponents"] = [names.get(label, label) for label in chosen["opponents"]]
    words += assignments("--env-arg", options) + assignments("--set", chosen)
    return shlex.join(words + (["--start", str(names["start"])] if "start" in names else []))


def assignments(flag: str, values: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in values.items():
        is_bare = isinstance(value, str) and BARE_WORD.fullmatch(value)
        words += [flag, f"{name}={value if is_bare else json.dumps(value, separators=(',', ':'))}"]
    return words


def _model_name(role: str, model: Any, folder: Path | None) -> str | None:
    """The name that it was loaded by, or else that of its copy in the run's folder."""
    if not is_storable(model) or not role.startswith(("start", "opponent")):
        return None
    return model.source or (str(given_model_path(folder, role)) if folder else None)
