"""Gradient descent on labelled positions: imitation, self-play and value iteration."""
