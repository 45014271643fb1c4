"""A run's progress as TensorBoard events."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from neuro_agents.runs.progress import Progress
from neuro_envs import UsageError

TAGS = {
    "best": "fitness/best",
    "mean": "fitness/mean",
    "validation_return": "validation/return",
    "validation_success": "validation/success",
    "generation": "time/generation",
    "seconds": "time/seconds",
}
FLUSH_SECONDS = 2


def check_can_log(has_folder: bool) -> None:
    if not has_folder:
        raise UsageError("tensorboard logs to the run's folder: give one, as `out`")
    if not find_spec("tensorboard"):
        raise UsageError('tensorboard needs the extra of that name: pip install -c constraints.txt ".[tensorboard]"')


def _position(record: Progress) -> int:
    """On the horizontal axis: the environment's steps, as in Stable-Baselines3, or else the generation."""
    return record.steps or record.generation


class TensorBoardLog:
    def __init__(self, folder: Path, history: Sequence[Progress]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A killed run may have logged past its checkpoint. The purge hides those events.
        last = _position(history[-1]) if history else 0
        self._writer = SummaryWriter(folder, purge_step=last + 1, flush_secs=FLUSH_SECONDS)

    def write(self, record: Progress, metrics: Mapping[str, float]) -> None:
        scalars = {tag: getattr(record, name) for name, tag in TAGS.items()}
        scalars |= {f"train/{name}": value for name, value in metrics.items()}
        for tag, value in scalars.items():
            if value is not None:
                self._writer.add_scalar(tag, value, _position(record))

    def close(self) -> None:
        self._writer.close()
