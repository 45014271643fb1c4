"""Tic-tac-toe. Cells are 0 to 8, row by row, and X moves first."""

from neuro_envs.tic_tac_toe.solver import solve

__all__ = ["solve"]
