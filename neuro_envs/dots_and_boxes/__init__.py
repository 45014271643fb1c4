"""Dots-and-boxes. Who completes a box scores it and moves again."""

from neuro_envs.dots_and_boxes.solver import margin, solve

__all__ = ["margin", "solve"]
