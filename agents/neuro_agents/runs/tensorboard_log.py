"""A run's progress as TensorBoard events."""

from collections.abc import Mapping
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


class TensorBoardLog:
    """The horizontal axis is the environment's steps, as in Stable-Baselines3."""

    def __init__(self, folder: Path, steps_so_far: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A killed run may have logged past its checkpoint. The purge hides those events.
        self._writer = SummaryWriter(folder, purge_step=steps_so_far + 1, flush_secs=FLUSH_SECONDS)

    def write(self, record: Progress, metrics: Mapping[str, float]) -> None:
        scalars = {tag: getattr(record, name) for name, tag in TAGS.items()}
        scalars |= {f"train/{name}": value for name, value in metrics.items()}
        for tag, value in scalars.items():
            if value is not None:
                self._writer.add_scalar(tag, value, record.steps or record.generation)

    def close(self) -> None:
        self._writer.close()
