"""PPO whose experience is collected inside the compiled kernel."""
