"""The server of `neuro-envs serve`. Its page draws what it is sent, and knows no rule of any game."""
