"""Thinking before a move in any two-player game: tree search, and the solver where it reaches."""
