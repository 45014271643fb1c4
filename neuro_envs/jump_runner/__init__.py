"""The jump-runner: a ball runs over blocks and dips, and the one control is jump."""

from neuro_envs.jump_runner.solver import solve

__all__ = ["solve"]
