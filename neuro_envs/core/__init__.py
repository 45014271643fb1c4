"""What a game provides, the drivers that run any game, and the CPU and CUDA back ends."""
