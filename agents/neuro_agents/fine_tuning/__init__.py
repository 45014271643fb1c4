"""Fine-tuning by particle swarm: an agent on its return, or any module on data."""
