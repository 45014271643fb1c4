"""`watch`: an episode as an animation, in a notebook or in a file."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from neuro_agents.common.arguments import check_path
from neuro_agents.common.files import PathLike
from neuro_agents.models.conversion import to_agent
from neuro_agents.models.video import write_gif
from neuro_agents.task import Env
from neuro_envs import UsageError


@dataclass(frozen=True)
class Animation:
    """A notebook plays it when it is a cell's result, or is given to `display`."""

    gif: bytes
    title: str
    path: Path | None

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.gif).decode()
        return f'<img src="data:image/gif;base64,{data}" alt="{escape(self.title)}">'

    def __repr__(self) -> str:
        place = f"in {self.path}" if self.path else "for a notebook; elsewhere, give out='play.gif'"
        return f"<Animation of {self.title}, {place}>"


def watch(
    agent: Any,
    out: PathLike | None = None,
    *,
    seed: int = 0,
    probabilities: bool = False,
    overwrite: bool = False,
    env: Env | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Animation:
    """Film the first episode that `evaluate` plays with this seed. With `out`, also write it there as a GIF.

    `agent` may also be a model's name or, with `env`, anything that `as_agent` takes.
    `probabilities` shows those of each move on a board.
    """
    if out is not None:
        check_path("out", out)
        if Path(out).suffix.lower() != ".gif":
            raise UsageError(f"out must end in .gif, not {str(out)!r}. An environment is given as env=...")
    player = to_agent(agent, env, env_kwargs)
    player.check_options_known(player.env_kwargs)
    with TemporaryDirectory() as folder:
        path = Path(folder, "play.gif") if out is None else Path(out)
        write_gif(player, path, seed, overwrite=overwrite, probabilities=probabilities)
        return Animation(path.read_bytes(), player.task.name, None if out is None else path)
