"""Gradient descent on labelled positions: imitation and self-play."""
