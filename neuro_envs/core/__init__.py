"""What a game provides, and the drivers that run any game: environments, batches and the fused rollout."""
