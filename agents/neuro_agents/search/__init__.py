"""Search for two-player games: Gumbel tree search, and the game's exact solver where a position is small enough."""
